package bundle

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/status"
)

// AddNode gathers what this machine knows, with no API.
func (b *Bundle) AddNode(ctx context.Context) error {
	report, err := inspect.Node{}.Report(ctx)
	switch {
	case errors.Is(err, inspect.ErrNoNode):
		return err
	case err != nil:
		b.Miss("local/status.json", err)
	default:
		b.addJSON("local/status.json", status.OfNode(report))
		b.addJSON("local/report.json", report)
	}
	b.addNodeFiles("")
	for _, unit := range []string{host.KubeletUnit, host.ContainerdUnit} {
		journal, err := exec.CommandContext(ctx, "journalctl", "--no-pager", "-o", "short-iso-precise", "-n", strconv.Itoa(logLines), "-u", unit).CombinedOutput()
		b.add("local/journal/"+unit+".log", journal, err)
	}
	return nil
}

// addNodeFiles never opens a checkpoint's record or data, which hold whole Secrets.
func (b *Bundle) addNodeFiles(root layout.Root) {
	for _, name := range component.BootPath() {
		view := board.Of(root, name).View()
		if view.Grant != nil {
			// The hash of a short password is as good as the password.
			view.Grant.Inputs = nil
		}
		b.addJSON("local/boards/"+string(name)+".json", view)

		// The kubelet's directories are read directly, since the runtime may be what is down.
		for _, pod := range []string{string(name), "bootstrap-" + string(name)} {
			logs, _ := filepath.Glob(root.Path("/var/log/pods", component.Namespace+"_"+pod+"-*", "*", "*.log"))
			for _, log := range logs {
				relative := strings.TrimPrefix(log, root.Path("/var/log/pods")+"/")
				lines, err := cri.LastLines(root, "/var/log/pods/"+relative, logLines)
				b.add("local/logs/"+relative, []byte(strings.Join(lines, "\n")), err)
			}
		}
	}
	for _, dir := range []string{layout.Manifests, layout.InactiveManifests} {
		entries, err := os.ReadDir(root.Path(dir))
		if err != nil && !os.IsNotExist(err) {
			b.Miss(dir, err)
		}
		for _, entry := range entries {
			data, err := os.ReadFile(root.Path(dir, entry.Name()))
			b.addDocument("local/"+filepath.Base(dir)+"/"+entry.Name(), data, err)
		}
	}
	config, err := os.ReadFile(root.Path(layout.KubeletConfig))
	b.add("local/kubelet-config.yaml", config, err)
}
