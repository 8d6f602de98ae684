package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/nodeimage"
)

// architectures are those of the nodes.
var architectures = []string{"amd64", "arm64"}

// nodePrograms make the node image.
var nodePrograms = nodeimage.Programs{}.All()

type platform struct{ os, arch string }

func parsePlatforms(names []string) (platforms []platform, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		system, arch, _ := strings.Cut(name, "/")
		if system != "linux" && system != "darwin" || !slices.Contains(architectures, arch) {
			return nil, fmt.Errorf("cannot make a release for %q: name linux or darwin, and amd64 or arm64, as in linux/arm64", name)
		}
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

// goCommand overrides each setting of the caller's that would change the programs.
func (p platform) goCommand(ctx context.Context, args []string, programs []string) *exec.Cmd {
	for _, name := range programs {
		args = append(args, "./cmd/"+name)
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0",
		"GOFLAGS=-trimpath -buildvcs=false", "GOEXPERIMENT=", "GOFIPS140=off", "GOWORK=off")
	cmd.Stderr = os.Stderr
	return cmd
}

func (r release) build(ctx context.Context, p platform, dir string, programs ...string) error {
	fmt.Fprintf(os.Stderr, "building %s for %s/%s\n", strings.Join(programs, ", "), p.os, p.arch)
	flags := "-s -w -X keelson.dev/keelson/internal/version.Version=" + r.version
	if err := p.goCommand(ctx, []string{"build", "-ldflags", flags, "-o", dir + "/"}, programs).Run(); err != nil {
		return fmt.Errorf("build for %s/%s: %w", p.os, p.arch, err)
	}
	return nil
}
