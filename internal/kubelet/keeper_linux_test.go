package kubelet

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/layout"
)

// fakeMachine runs a kubelet that exits with maxPods 1, and is never well with maxPods 2.
type fakeMachine struct {
	root              layout.Root
	running           string
	at                time.Duration
	guarded           bool
	restarts          int
	beforeEachObserve func()
}

func (m *fakeMachine) read(path string) string {
	data, _ := os.ReadFile(m.root.Path(path))
	return string(data)
}

func (m *fakeMachine) Guard(context.Context) error        { m.guarded = true; return nil }
func (m *fakeMachine) Dismiss(context.Context)            { m.guarded = false }
func (m *fakeMachine) LastLines(context.Context) []string { return []string{"no good"} }
func (m *fakeMachine) Close()                             {}

func (m *fakeMachine) Restart(context.Context) error {
	if m.running, m.at = m.read(layout.KubeletConfig), 0; m.read(trialSwitch) != "" {
		m.running = m.read(trialConfig)
	}
	m.restarts++
	return nil
}

func (m *fakeMachine) Look(context.Context, Settings) sample {
	m.beforeEachObserve()
	m.at += time.Second
	switch {
	case strings.Contains(m.running, "maxPods: 1\n"):
		return sample{At: m.at, PID: int(m.at/(5*time.Second) + 1)}
	case strings.Contains(m.running, "maxPods: 2\n"):
		return sample{At: m.at, PID: 1, Problem: "unwell"}
	}
	return sample{At: m.at, PID: 1}
}

func TestTrial(t *testing.T) {
	for user, reason := range map[string]string{`{"maxPods": 1}`: "it exited", `{"maxPods": 2}`: "unwell", `{"maxPods": 77}`: ""} {
		m := &fakeMachine{root: layout.Root(t.TempDir())}
		connect := func(context.Context) (machine, error) { return m, nil }
		if err := writeFiles(m.root, settings("v1.37.2", "")); err != nil {
			t.Fatal(err)
		}
		before := m.read(layout.KubeletConfig)
		if err := Stage(m.root, Request{ID: "a", User: []byte(user)}); err != nil {
			t.Fatal(err)
		}

		// The first checkpointer hands over in the middle of the trial.
		first, stop := context.WithCancel(t.Context())
		m.beforeEachObserve = func() {
			if stop(); m.read(layout.KubeletConfig) != before || !m.guarded {
				t.Errorf("%s: a power cut or a dead checkpointer would leave unproven settings", user)
			}
		}
		if _ = answer(first, m.root, connect); StateOf(m.root).Pending != "a" {
			t.Errorf("%s: a trial that was cut short has a verdict", user)
		}
		if err := answer(t.Context(), m.root, connect); err != nil {
			t.Fatal(err)
		}

		state, inForce := StateOf(m.root), Digest([]byte(user))
		if reason != "" {
			inForce = Digest([]byte("{}"))
		}
		if state.Verdict.Reason != reason || state.Pending != "" || state.Digest != inForce || (len(state.Verdict.Log) > 0) != (reason != "") {
			t.Errorf("%s: %+v", user, state)
		}
		if m.running != m.read(layout.KubeletConfig) || m.guarded || m.read(trialSwitch) != "" {
			t.Errorf("%s: the trial has left something behind", user)
		}

		// The settings in force need no restart.
		current, _ := SettingsFile(m.root).Read()
		restarts := m.restarts
		if len(current.User) == 0 {
			current.User = []byte("{}")
		}
		if Stage(m.root, Request{ID: "b", User: current.User}) != nil || answer(t.Context(), m.root, connect) != nil ||
			m.restarts != restarts || StateOf(m.root).Verdict.Failed() {
			t.Errorf("%s: after the same settings again: %+v", user, StateOf(m.root))
		}
	}
}

func TestLastWordsEndAtTheComplaint(t *testing.T) {
	words := lastWords("I0101 starting\npanic: unrecognized feature gate\n" + strings.Repeat("main.go:1\n", 20))
	if len(words) != 2 || words[1] != "panic: unrecognized feature gate" {
		t.Error(words)
	}
}
