//go:build linux

package process

import (
	"os/exec"
	"testing"
)

func TestKillSparesASuccessor(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	id, err := Of(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, other := range []ID{{}, {PID: id.PID, Born: "earlier"}} {
		if err := other.Kill(t.Context()); err != nil || other.Alive() || !id.Alive() {
			t.Errorf("killing %v: %v", other, err)
		}
	}
	// It is a zombie until Wait, and that must count as dead.
	if err := id.Kill(t.Context()); err != nil || id.Alive() {
		t.Errorf("killing %v: %v", id, err)
	}
	_ = cmd.Wait()
}
