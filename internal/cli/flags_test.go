package cli

import (
	"io"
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
