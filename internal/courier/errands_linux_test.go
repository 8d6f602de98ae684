package courier

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAWholeProgramGetsItsName(t *testing.T) {
	const program = "a program"
	file, sum := filepath.Join(t.TempDir(), "delivery", "baton"), fmt.Sprintf("%x", sha256.Sum256([]byte(program)))
	run := func(script, input string) string {
		command := exec.CommandContext(t.Context(), "sh", "-ec", script, "courier", file, sum)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		if err != nil {
			return "failed"
		}
		return strings.TrimSpace(string(output))
	}
	got := []string{run(checkScript, ""), run(receiveScript, program[:4])}
	if left, _ := os.ReadDir(filepath.Dir(file)); len(left) > 0 {
		t.Errorf("a broken stream has left %v", left)
	}
	got = append(got, run(receiveScript, program), run(checkScript, ""))
	if fmt.Sprint(got) != "[no failed done yes]" {
		t.Errorf("got %q", got)
	}
}
