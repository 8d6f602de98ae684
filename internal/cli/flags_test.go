package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestATimeoutIsMoreThanZero(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "0": 0, "-1m": 0, "10": 0, "": 0} {
		command := &cobra.Command{}
		command.SetErr(io.Discard)
		timeout := timeoutFlag(command, time.Hour, "nothing")
		if err := command.ParseFlags([]string{"--timeout=" + text}); (err == nil) != (want > 0) || err == nil && *timeout != want {
			t.Errorf("--timeout=%s gave %s, %v", text, *timeout, err)
		}
	}
}

func TestAnErrorNamesTheTimeoutOnlyIfItRanOut(t *testing.T) {
	over, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	if err := blameTimeout(over, time.Minute, over.Err()); !errors.Is(err, over.Err()) || !strings.Contains(err.Error(), "gave up after 1m0s") {
		t.Errorf("out of time: %v", err)
	}
	if err := blameTimeout(over, time.Minute, nil); err != nil {
		t.Errorf("done just in time: %v", err)
	}
	if err := blameTimeout(t.Context(), time.Minute, io.EOF); err.Error() != io.EOF.Error() {
		t.Errorf("another failure: %v", err)
	}
}
