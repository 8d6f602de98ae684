package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/wake"
)

const (
	guardUnit   = "keelson-kubelet-guard.service"
	journalUnit = "keelson-kubelet-journal.service"
	jobTimeout  = 2 * time.Minute
	lookTimeout = 2 * time.Second
)

// Keep tries the settings that Stage leaves, until ctx ends. It runs in a container that has the host's files at hostRoot.
func Keep(ctx context.Context, hostRoot layout.Root) {
	keep(ctx, "", func(ctx context.Context) (machine, error) {
		systemd, err := host.ConnectSystemBus(ctx, hostRoot)
		return &thisMachine{systemd: systemd, standing: standing()}, err
	})
}

type thisMachine struct {
	systemd   *host.Systemd
	standing  []component.Name
	restarted time.Time
}

// standing returns the components whose proven checkpoints run.
func standing() []component.Name {
	return slices.DeleteFunc(component.BootPath(), func(name component.Name) bool {
		view := board.Of("", name).View()
		return !view.StandsBy(view.Ledger.Proven)
	})
}

func (m *thisMachine) Close() { m.systemd.Close() }

// Guard is for settings with which the kubelet kills the checkpointer.
func (m *thisMachine) Guard(ctx context.Context) error {
	m.Dismiss(ctx)
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	return m.systemd.Spawn(ctx, guardUnit, fmt.Sprintf("sleep %.0f; rm -f %s; systemctl restart %s", (2*trialLimit).Seconds(), trialSwitch, host.KubeletUnit))
}

func (m *thisMachine) Dismiss(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	_ = m.systemd.Stop(ctx, guardUnit) // it fails when there is none
}

func (m *thisMachine) Restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	err := m.systemd.Restart(ctx, host.KubeletUnit)
	m.restarted = time.Now()
	return err
}

func (m *thisMachine) Look(ctx context.Context, s Settings) sample {
	wake.Pause(ctx, 250*time.Millisecond)
	// Not under the probe's deadline: a slow answer from systemd must not pass for an exit.
	unit, err := m.systemd.Unit(ctx, host.KubeletUnit)
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if err == nil {
		err = m.check(ctx, s)
	}
	seen := sample{At: time.Since(m.restarted), PID: unit.PID}
	if err != nil {
		seen.Problem = err.Error()
	}
	return seen
}

func (m *thisMachine) check(ctx context.Context, s Settings) error {
	now := standing()
	for _, name := range m.standing {
		if !slices.Contains(now, name) {
			return fmt.Errorf("it stopped the checkpoint of %s", name)
		}
	}
	if len(s.Addresses) > 0 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.Addresses[0].String(), strconv.Itoa(layout.KubeletPort)))
		if err != nil {
			return fmt.Errorf("the API server could not reach it: %w", err)
		}
		_ = conn.Close()
	}
	health := struct {
		Address string `json:"healthzBindAddress"`
		Port    int    `json:"healthzPort"`
	}{"127.0.0.1", 10248}
	if _ = json.Unmarshal(s.User, &health); health.Port == 0 {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(health.Address, strconv.Itoa(health.Port))+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("its health check does not answer: %w", err)
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("its health check says %s", response.Status)
	}
	return nil
}

// LastLines has the host read its own journal, for which the checkpointer's image has no program.
func (m *thisMachine) LastLines(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	script := fmt.Sprintf("journalctl --sync; journalctl -q -o cat -n 500 --since @%d _SYSTEMD_UNIT=%s >%s", m.restarted.Unix()-1, host.KubeletUnit, trialLog)
	if err := m.systemd.Run(ctx, journalUnit, script); err != nil {
		return []string{"the journal cannot be read: " + err.Error()}
	}
	text, _ := os.ReadFile(trialLog)
	return lastWords(string(text))
}
