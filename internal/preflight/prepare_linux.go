package preflight

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
)

// Prepare loads the kernel's modules and sets its sysctls, now and for every boot. A second call changes nothing.
// The other findings that start handles are the kubelet's settings: see Facts.KubeletHost.
func Prepare(ctx context.Context, f Facts, w Want) error {
	return prepare("", f, w, func(module string) error {
		if text, err := exec.CommandContext(ctx, lookPath("modprobe"), module).CombinedOutput(); err != nil {
			return fmt.Errorf("cannot load the kernel module %s: %w\n  %s\n  look for a rule against it: grep -r %s /etc/modprobe.d", module, err, bytes.TrimSpace(text), module)
		}
		return nil
	})
}

func prepare(root layout.Root, f Facts, w Want, modprobe func(module string) error) error {
	for _, name := range w.modules() {
		if module := f.Modules[name]; module.Loadable && module.Active != Yes {
			if err := modprobe(name); err != nil {
				return err
			}
		}
	}
	if err := durable.WriteFile(root.Path(ModulesFile), []byte(modulesFile(f, w)), 0o644); err != nil {
		return err
	}
	if err := durable.WriteFile(root.Path(SysctlFile), []byte(sysctlFile(f, w)), 0o644); err != nil {
		return err
	}
	for _, s := range sysctls(f, w) {
		// Facts are too old for this: loading br_netfilter has just created some of these.
		path := root.Path("/proc/sys", s.path)
		if current, _ := os.ReadFile(path); strings.TrimSpace(string(current)) == s.value {
			continue
		}
		if err := os.WriteFile(path, []byte(s.value+"\n"), 0o644); err != nil {
			return fmt.Errorf("cannot set %s to %s: %w", s.name(), s.value, err)
		}
	}
	return nil
}
