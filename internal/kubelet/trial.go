package kubelet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

// All of a trial lies under /run, so a boot never reads settings that are not proven.
const (
	trialDir    = layout.Run + "/kubelet"
	requestFile = trialDir + "/request.json"
	verdictFile = trialDir + "/verdict.json"
	trialConfig = trialDir + "/config.yaml"
	trialLog    = trialDir + "/journal"
	// trialSwitch is an environment file of the service. While it exists, the kubelet starts with trialConfig.
	trialSwitch = trialDir + "/trial.env"
)

// Request asks a node to try the user's settings.
type Request struct {
	ID   string          `json:"id"`
	User json.RawMessage `json:"user"`
}

// Verdict answers a Request. The zero value answers none.
type Verdict struct {
	ID string `json:"id"`
	// Reason is empty if the settings are in force.
	Reason string   `json:"reason,omitempty"`
	Log    []string `json:"log,omitempty"`
}

// Failed reports whether the node kept its earlier settings.
func (v Verdict) Failed() bool { return v.Reason != "" }

// State is what a node says about its kubelet's settings.
type State struct {
	// Digest is that of the user's settings with which the node would boot. It is empty if config.yaml says otherwise.
	Digest string `json:"digest"`
	// Pending is the ID of a request that has no verdict yet.
	Pending string  `json:"pending,omitempty"`
	Verdict Verdict `json:"verdict,omitzero"`
}

// Digest identifies the user's settings, however their JSON is spaced and ordered.
func Digest(user []byte) string {
	settings, _ := decode(user)
	if len(settings) == 0 {
		settings = document{}
	}
	canonical, _ := json.Marshal(settings)
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:8])
}

// StateOf reads a node's state. It is nil when Keelson has no record of the kubelet's settings.
func StateOf(root layout.Root) *State {
	settings, err := SettingsFile(root).Read()
	if err != nil {
		return nil
	}
	state := &State{Verdict: readJSON[Verdict](root, verdictFile)}
	if config, err := Config(settings); err == nil && bootsWith(root, config) {
		state.Digest = Digest(settings.User)
	}
	if request := readJSON[Request](root, requestFile); request.ID != state.Verdict.ID {
		state.Pending = request.ID
	}
	return state
}

func bootsWith(root layout.Root, config []byte) bool {
	current, err := os.ReadFile(root.Path(layout.KubeletConfig))
	return err == nil && string(current) == string(config)
}

// Stage leaves a request for the checkpointer's loop, which unlike its caller outlives the kubelet's restart.
func Stage(root layout.Root, request Request) error {
	if _, err := decode(request.User); err != nil {
		return fmt.Errorf("the kubelet settings are not an object: %w", err)
	}
	return writeJSON(root, requestFile, request)
}

func readJSON[T any](root layout.Root, path string) (value T) {
	if data, err := os.ReadFile(root.Path(path)); err == nil {
		_ = json.Unmarshal(data, &value) // a file that cannot be read counts as absent
	}
	return value
}

func writeJSON[T any](root layout.Root, path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return durable.WriteFile(root.Path(path), data, 0o600)
}

const (
	// trialProof is how long a kubelet must be well. It checks some settings only seconds after it first answers.
	trialProof = 12 * time.Second
	trialLimit = time.Minute
)

// sample is one look at a kubelet on trial.
type sample struct {
	// At counts from the restart. PID is 0 when no kubelet runs.
	At  time.Duration
	PID int
	// Problem is empty if the kubelet is well.
	Problem string
}

// judge decides a trial from its samples so far. The reason is empty for settings that are proven.
func judge(samples []sample) (over bool, reason string) {
	last := samples[len(samples)-1]
	if last.PID == 0 || last.PID != samples[0].PID {
		return true, "it exited"
	}
	problem, wellSince := "it was not well for long enough", last.At
	for i := len(samples) - 1; i >= 0; i-- {
		if samples[i].Problem != "" {
			problem = samples[i].Problem
			break
		}
		wellSince = samples[i].At
	}
	switch {
	case last.At-wellSince >= trialProof:
		return true, ""
	case last.At >= trialLimit:
		return true, problem
	}
	return false, ""
}

var complaint = regexp.MustCompile(`^([EF]\d{4} |panic|[Ee]rror)`)

// lastWords picks the end of a journal, up to its last complaint: after a panic, the rest is a stack trace.
func lastWords(journal string) []string {
	const lines, width = 6, 500
	var log []string
	for line := range strings.Lines(journal) {
		log = append(log, strings.ToValidUTF8(strings.TrimSpace(line[:min(len(line), width)]), ""))
	}
	for i, line := range slices.Backward(log) {
		if complaint.MatchString(line) {
			log = log[:i+1]
			break
		}
	}
	return log[max(0, len(log)-lines):]
}
