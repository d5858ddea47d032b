package blob_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
)

// serveS3 points the AWS settings at a fake S3 with the bucket "lake".
// Each request goes to intercept, if there is one, along with the fake.
func serveS3(t *testing.T, intercept func(w http.ResponseWriter, r *http.Request, fake http.Handler)) {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("lake"))
	fake := gofakes3.New(backend).Server()
	handler := fake
	if intercept != nil {
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, fake) })
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	// By name, since the SDK uses path style for an address whatever it is told.
	endpoint := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": endpoint, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_PROFILE": "", "AWS_MAX_ATTEMPTS": "2",
	} {
		t.Setenv(name, value)
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func TestS3Contract(t *testing.T) {
	blobtest.Contract(t, func(t *testing.T) blob.Store {
		serveS3(t, nil)
		require.NoError(t, open(t, "s3://lake").Put(t.Context(), "some/prefix2/neighbour", strings.NewReader("x")))
		return open(t, "s3://lake/some/prefix/")
	})
}

func TestS3ThatIgnoresConditionsIsRefused(t *testing.T) {
	serveS3(t, func(w http.ResponseWriter, r *http.Request, fake http.Handler) {
		r.Header.Del("If-None-Match")
		fake.ServeHTTP(w, r)
	})
	_, err := blob.Open(t.Context(), "s3://lake")
	require.ErrorContains(t, err, "ignores conditional writes")
}

func TestS3MissingBucketIsNamed(t *testing.T) {
	serveS3(t, nil)
	_, err := blob.Open(t.Context(), "s3://other")
	require.ErrorContains(t, err, "NoSuchBucket")
}

func TestS3RetriesAConflict(t *testing.T) {
	var puts atomic.Int64
	serveS3(t, func(w http.ResponseWriter, r *http.Request, fake http.Handler) {
		if r.URL.Path == "/lake/log" && puts.Add(1) == 1 {
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
			return
		}
		fake.ServeHTTP(w, r)
	})
	require.NoError(t, open(t, "s3://lake").Create(t.Context(), "log", strings.NewReader("x")))
	require.EqualValues(t, 2, puts.Load())
}

func TestS3CommitMeetsItsOwnFirstAttempt(t *testing.T) {
	var requests atomic.Int64
	serveS3(t, func(w http.ResponseWriter, r *http.Request, fake http.Handler) {
		if r.URL.Path == "/lake/log" && requests.Add(1) == 1 {
			fake.ServeHTTP(httptest.NewRecorder(), r)
			refuse(w, http.StatusInternalServerError, "InternalError")
			return
		}
		fake.ServeHTTP(w, r)
	})
	require.NoError(t, blob.Commit(t.Context(), open(t, "s3://lake"), "log", []byte("x")))
	require.EqualValues(t, 3, requests.Load())
}

func TestS3ReportsAKeyThatItCouldNotDelete(t *testing.T) {
	serveS3(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = io.WriteString(w, "<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	})
	s, err := blob.OpenS3(t.Context(), "lake", time.Minute)
	require.NoError(t, err)
	require.ErrorContains(t, s.Delete(t.Context(), "a", "b"), "delete s3://lake/b: AccessDenied")
}

func TestS3RequestsCannotHang(t *testing.T) {
	var bodies atomic.Int64
	serveS3(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Path == "/lake/half" {
			bodies.Add(1)
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "01234")
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	})
	t.Setenv("AWS_DEFAULTS_MODE", "standard")
	s, err := blob.OpenS3(t.Context(), "lake", 200*time.Millisecond)
	require.NoError(t, err)
	for _, key := range []string{"half", "silent"} {
		_, err = s.Get(t.Context(), key)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	require.Positive(t, bodies.Load())
}

func TestS3RereadsABodyThatBreaksOff(t *testing.T) {
	var gets atomic.Int64
	serveS3(t, func(w http.ResponseWriter, r *http.Request, fake http.Handler) {
		if r.Method == http.MethodGet && r.URL.Path == "/lake/data" && gets.Add(1)%2 == 1 {
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "01234")
			return
		}
		fake.ServeHTTP(w, r)
	})
	s := open(t, "s3://lake")
	require.NoError(t, s.Put(t.Context(), "data", strings.NewReader("0123456789")))
	data, err := s.Get(t.Context(), "data")
	require.NoError(t, err)
	require.Equal(t, "0123456789", string(data))
	require.Equal(t, "0123456789", readLocal(t, newFiles(t, s, t.TempDir(), 100), "data"))
}
