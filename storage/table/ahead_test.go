package table

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStepsAheadOverlapAndKeepTheirOrder(t *testing.T) {
	var begun sync.WaitGroup
	begun.Add(stepsAhead - 1)
	failure := errors.New("no more")
	steps := runAhead(t.Context(), func(_ context.Context, start func(func() (int, error)) error) error {
		for i := range 100 {
			if err := start(func() (int, error) {
				if i < stepsAhead-1 { // these end only if they run at once
					begun.Done()
					begun.Wait()
				}
				return i, nil
			}); err != nil {
				return err
			}
		}
		return failure
	})
	defer steps.stop()
	for want := range 100 {
		got, err := steps.next()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := steps.next()
	require.ErrorIs(t, err, failure)
}

func TestStoppedStepsDoNotLookComplete(t *testing.T) {
	started := 0
	steps := runAhead(t.Context(), func(_ context.Context, start func(func() (int, error)) error) (err error) {
		for ; err == nil; started++ {
			err = start(func() (int, error) { return 0, nil })
		}
		return err
	})
	steps.stop()
	require.LessOrEqual(t, started, stepsAhead)
	var err error
	for err == nil {
		_, err = steps.next()
	}
	require.NotErrorIs(t, err, io.EOF)
}
