package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

// machine is what a trial needs of the host.
type machine interface {
	// Guard makes the host itself end a trial that nobody is left to judge, and Dismiss calls that off.
	Guard(ctx context.Context) error
	Dismiss(ctx context.Context)
	Restart(ctx context.Context) error
	// Look waits a moment, and then looks at a kubelet that runs with the settings.
	Look(ctx context.Context, s Settings) sample
	LastLines(ctx context.Context) []string
	Close()
}

// keep answers requests until ctx ends.
func keep(ctx context.Context, root layout.Root, connect func(context.Context) (machine, error)) {
	for wake.Pause(ctx, time.Second) {
		if err := answer(ctx, root, connect); err != nil && ctx.Err() == nil {
			slog.Error("cannot finish the trial of the kubelet's settings", "error", err)
		}
	}
}

// answer tries the settings of a request that has no verdict. The verdict is written last,
// so a checkpointer that takes over at any point begins the trial again.
func answer(ctx context.Context, root layout.Root, connect func(context.Context) (machine, error)) error {
	request := readJSON[Request](root, requestFile)
	if request.ID == "" || request.ID == readJSON[Verdict](root, verdictFile).ID {
		return nil
	}
	verdict, err := try(ctx, root, request, connect)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		verdict.Reason = "they could not be tried: " + err.Error()
	}
	verdict.ID = request.ID
	slog.Info("tried the kubelet's settings", "failure", verdict.Reason)
	return writeJSON(root, verdictFile, verdict)
}

func try(ctx context.Context, root layout.Root, request Request, connect func(context.Context) (machine, error)) (verdict Verdict, err error) {
	settings, err := SettingsFile(root).Read()
	if err != nil {
		return verdict, err
	}
	settings.User = request.User
	config, err := Config(settings)
	if err != nil {
		return verdict, err
	}
	if _, err := os.Stat(root.Path(trialSwitch)); err != nil && bootsWith(root, config) {
		return verdict, SettingsFile(root).Write(settings)
	}
	host, err := connect(ctx)
	if err != nil {
		return verdict, err
	}
	defer host.Close()
	if err := host.Guard(ctx); err != nil {
		return verdict, err
	}
	if verdict.Reason, err = observe(ctx, root, host, settings, config); ctx.Err() != nil {
		return verdict, ctx.Err()
	}
	if err == nil && !verdict.Failed() {
		if err = durable.WriteFile(root.Path(layout.KubeletConfig), config, 0o644); err == nil {
			err = SettingsFile(root).Write(settings)
		}
	}
	if verdict.Failed() {
		verdict.Log = host.LastLines(ctx)
	}
	undone := durable.Remove(root.Path(trialSwitch))
	if err != nil || verdict.Failed() {
		undone = errors.Join(undone, host.Restart(ctx))
	}
	if undone == nil {
		host.Dismiss(ctx)
	}
	return verdict, errors.Join(err, undone)
}

// observe restarts the kubelet with config, and returns why that must not stay, or "".
func observe(ctx context.Context, root layout.Root, host machine, settings Settings, config []byte) (string, error) {
	if err := durable.WriteFile(root.Path(trialConfig), config, 0o644); err != nil {
		return "", err
	}
	if err := durable.WriteFile(root.Path(trialSwitch), fmt.Appendf(nil, "KEELSON_TRIAL_ARGS=--config=%s\n", trialConfig), 0o644); err != nil {
		return "", err
	}
	if err := host.Restart(ctx); err != nil {
		return "", err
	}
	for samples := []sample(nil); ctx.Err() == nil; {
		samples = append(samples, host.Look(ctx, settings))
		if over, reason := judge(samples); over {
			return reason, nil
		}
	}
	return "", ctx.Err()
}
