//go:build linux

package upstream

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// programs builds every tool that a pin names.
func programs(ctx context.Context, p pin, ldflags ...string) cache.Part {
	return cache.Part{
		Name:   filepath.Base(p.dir),
		Inputs: slices.Concat(p.files, ldflags, []string{runtime.GOARCH}),
		Build:  func(dir string) error { return goBuild(ctx, p.dir, dir+"/", "tool", ldflags...) },
	}
}

// versionFlags sets what Kubernetes' own build scripts would take from git.
func versionFlags(version string) []string {
	numbers := strings.Split(strings.TrimPrefix(version, "v"), ".")
	var flags []string
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		for _, setting := range []string{
			"gitVersion=" + version, "gitMajor=" + numbers[0], "gitMinor=" + numbers[1], "gitCommit=", "gitTreeState=clean",
		} {
			flags = append(flags, "-X", pkg+"."+setting)
		}
	}
	return flags
}

func etcd(ctx context.Context, p pin) cache.Part {
	part := programs(ctx, p)
	build := part.Build
	part.Build = func(dir string) error {
		if err := build(dir); err != nil {
			return err
		}
		return os.Rename(filepath.Join(dir, "server"), filepath.Join(dir, "etcd")) // Go names it after its module
	}
	return part
}

// unwantedBackends matches the imports of flannel's UDP backend, which needs
// cgo, and of its Tencent backend, which needs a large SDK.
var unwantedBackends = regexp.MustCompile(`(?m)^.*/backend/(tencentvpc|udp)"\n`)

// flannel builds a copy of the module, which Go has verified against the pin's go.sum.
func flannel(ctx context.Context, p pin) cache.Part {
	part := programs(ctx, p)
	part.Build = func(dir string) error {
		module, err := sourceOf(ctx, p)
		if err != nil {
			return err
		}
		source := filepath.Join(dir, "source")
		if err := os.CopyFS(source, os.DirFS(module)); err != nil {
			return err
		}
		main := filepath.Join(source, "main.go")
		text, err := os.ReadFile(main)
		if err != nil {
			return err
		}
		if err := os.WriteFile(main, unwantedBackends.ReplaceAll(text, nil), 0o644); err != nil {
			return err
		}
		if err := goBuild(ctx, source, filepath.Join(dir, "flanneld"), ".", "-X", p.module+"/pkg/version.Version="+p.version); err != nil {
			return err
		}
		return os.RemoveAll(source)
	}
	return part
}

// sourceOf returns the directory of a pin's module in Go's cache.
func sourceOf(ctx context.Context, p pin) (string, error) {
	if err := run(goCommand(ctx, p.dir, "mod", "download", p.module)); err != nil {
		return "", err
	}
	dir, err := goCommand(ctx, p.dir, "list", "-m", "-f", "{{.Dir}}", p.module).Output()
	if err != nil {
		return "", fmt.Errorf("locating %s: %w", p.module, err)
	}
	return strings.TrimSpace(string(dir)), nil
}

func goBuild(ctx context.Context, module, output, pattern string, ldflags ...string) error {
	return run(goCommand(ctx, module, append([]string{"build"}, buildArgs(output, pattern, ldflags)...)...))
}

// buildArgs are the same for all that is built here, so that it shares Go's build cache.
func buildArgs(output, pattern string, ldflags []string) []string {
	return []string{"-trimpath", "-buildvcs=false", "-ldflags", "-s -w " + strings.Join(ldflags, " "), "-o", output, pattern}
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS=linux", "GOARCH="+runtime.GOARCH)
	return cmd
}
