//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// chromiumTab is a tab of headless Chromium, as one test uses it.
type chromiumTab struct {
	t   *testing.T
	ctx context.Context
}

// startChromium fails the test at its end if a script threw, or broke the content security policy.
func startChromium(t *testing.T) chromiumTab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("/usr/bin/chromium"), chromedp.DisableGPU,
		chromedp.NoSandbox, // which cannot be had as root
		chromedp.IgnoreCertErrors, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-domain-reliability", true), chromedp.Flag("no-pings", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 810)))

	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError && message.Source != "network") {
				t.Errorf("%s:%d: %s", message.URL, message.Line, message.Text)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		stopAllocator()
		listening.Wait()
	})
	return chromiumTab{t, ctx}
}

func (b chromiumTab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// until waits for a script to give true. Each %s in it takes an argument as a quoted string.
func (b chromiumTab) until(script string, args ...any) {
	b.t.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg) // strings always encode
	}
	script = fmt.Sprintf(script, args...)
	harness.Await(b.t, script, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")); err != nil || !holds {
			shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return fmt.Errorf("%v; the page shows:\n%.3000s", err, shown)
		}
		return nil
	})
}

// sees waits until something that a selector matches is visible and holds the text.
func (b chromiumTab) sees(selector, text string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.textContent.includes(%s))", selector, text)
}

func (b chromiumTab) counts(selector string, count int) {
	b.t.Helper()
	b.until("document.querySelectorAll(%s).length == %s", selector, count)
}

func (b chromiumTab) visit(fragment string) {
	b.t.Helper()
	b.until("new Set([location.hash = %s])", fragment)
}

// press activates a link or a button by its text, from the keyboard.
func (b chromiumTab) press(label string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll('a, button')].findLast(e => e.textContent.endsWith(%s) && (e.focus(), e == document.activeElement))`, label)
	b.keys(kb.Enter)
}

func (b chromiumTab) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// fill replaces a field's text, and leaves the focus in it.
func (b chromiumTab) fill(selector, text string) {
	b.t.Helper()
	b.until("(e => e && (e.focus(), e.select(), document.execCommand('insertText', false, %s)))(document.querySelector(%s))", text, selector)
}

func (b chromiumTab) search(text string) {
	b.t.Helper()
	b.keys("/")
	b.fill("[type=search]:focus", text)
}

func (b chromiumTab) logIn(user, password string) {
	b.t.Helper()
	b.until("document.activeElement.name == 'user'")
	b.keys(user + kb.Tab + password + kb.Enter)
	b.sees("#user", user)
}

// picture saves the screen in both colour schemes, if TARN_SCREENSHOTS names a folder.
func (b chromiumTab) picture(name string) {
	folder := os.Getenv("TARN_SCREENSHOTS")
	if folder == "" {
		return
	}
	for scheme := range strings.FieldsSeq("light dark") {
		b.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
			_, err := cdp.Call(ctx, target, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
			return err
		}))
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(folder, name+"-"+scheme+".png"), image, 0o644))
	}
}
