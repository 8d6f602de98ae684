package token

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestCloudInitForAnImageThatHasBootstrap(t *testing.T) {
	invitation := Invitation{Token: "it's $HOME", Addresses: []string{"[2001:db8::1]:6443"}}
	text, err := invitation.CloudInit(Download{})
	if err != nil {
		t.Fatal(err)
	}
	var data struct{ Runcmd [][]string }
	if err := yaml.Unmarshal([]byte(text), &data); err != nil {
		t.Fatal(err)
	}
	for goodTry, tries := range map[int]int{1: 1, 3: 3, 100: 8} {
		dir := t.TempDir()
		for name, script := range map[string]string{
			"sleep":     "",
			"bootstrap": fmt.Sprintf(`printf '%%s|' "$@"; n=0; [ -f n ] && read n <n; echo $((n+1)) >n; [ $((n+1)) = %d ]`, goodTry),
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		run := exec.CommandContext(t.Context(), data.Runcmd[0][0], data.Runcmd[0][1:]...)
		run.Dir, run.Env = dir, []string{"PATH=" + dir}
		got, err := run.Output()
		if want := strings.Repeat(strings.Join(invitation.Command()[1:], "|")+"|", tries); string(got) != want || (err == nil) != (goodTry == tries) {
			t.Errorf("if try %d succeeds: %q, %v", goodTry, got, err)
		}
	}
}
