package up

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/converge"
	"keelson.dev/keelson/internal/placement"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/pkg/pki"
	"keelson.dev/keelson/pkg/render"
)

// decide makes the plan.
func (r *Run) decide(ctx context.Context) error {
	keys, err := fingerprintIn(r.AssetDir)
	if err != nil {
		return err
	}
	origin := converge.Identify(r.wish(keys))
	switch {
	case len(origin.Refusals) > 0:
		r.plan.Refusals = origin.Refusals
	case origin.Founder != "":
		if err := r.checkRenders(keys); err != nil {
			return err
		}
		r.plan = converge.Found(r.wish(keys), origin.Founder)
	default:
		r.Board.Printf("Look at the cluster")
		if err := r.onCluster(ctx, func(ctx context.Context, line *progress.Line) error {
			if err := r.connect(ctx, line, r.named(origin.Servers...)); err != nil {
				return err
			}
			seen, err := r.observe(ctx, line, keys)
			if err == nil {
				r.plan = converge.Change(r.wish(keys), seen)
			}
			return err
		}); err != nil {
			return err
		}
	}
	r.note(r.plan.Notes...)
	for _, step := range r.plan.Steps {
		r.Report.Steps = append(r.Report.Steps, StepReport{Step: step})
	}
	if r.Report.Refusals = append(r.Report.Refusals, r.plan.Refusals...); len(r.plan.Refusals) == 0 {
		return nil
	}
	lines := r.plan.Refusals
	if slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "--programs") }) {
		lines = slices.Concat(lines, r.Supplies.evidence)
	}
	return errors.New(indent("refused\n" + strings.Join(lines, "\n")))
}

func (r *Run) wish(keys string) converge.Wish {
	w := converge.Wish{
		Kubernetes: r.Config.KubernetesVersion, VersionGiven: !r.Config.KubernetesVersionOmitted(), Shape: placement.Of(r.Config),
		Build: version.Version, Rebuild: r.Rebuild, Remove: r.Remove, Replace: r.Replace, AssetDir: r.AssetDir, Keys: keys,
	}
	for _, h := range r.hosts {
		w.Hosts = append(w.Hosts, converge.Host{Name: h.Name, Role: h.role(), Address: h.Address, Machine: h.machine})
	}
	return w
}

// fingerprintIn returns that of an asset directory's CA, or "" if it has none.
func fingerprintIn(assetDir string) (string, error) {
	file := filepath.Join(assetDir, render.CA.Cert())
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return pki.Fingerprint(certs[0]), nil
}

// checkRenders finds what render would refuse. A directory with keys may have what the file lacks, so there render has the last word.
func (r *Run) checkRenders(keys string) error {
	if _, err := render.Manifests(r.Config); err != nil || keys != "" {
		return err
	}
	if obstacles := render.Obstacles(r.Config); len(obstacles) > 0 {
		return obstacles
	}
	return nil
}
