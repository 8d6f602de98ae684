// Package nodeimage assembles Keelson's own image from the programs beside bootstrap,
// and puts it and the upstream images into the runtime so that they survive a power cut.
package nodeimage

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/version"
)

// Programs is the directory that holds the image's programs.
type Programs struct {
	Dir string
	// Version and Names are this build's when empty. A cluster of another version may have other programs.
	Version string
	Names   []string
}

// names lists the programs in the order in which the image holds them.
var names = []string{"baton", "checkpointer", "controller", "proxy"}

func (p Programs) version() string { return cmp.Or(p.Version, version.Version) }

// All returns the programs' names.
func (p Programs) All() []string {
	if len(p.Names) > 0 {
		return slices.Sorted(slices.Values(p.Names))
	}
	return names
}

// Image returns the name of the image that the programs make.
func (p Programs) Image() string { return version.ImageOf(p.version()) }

// Path returns the file of one program.
func (p Programs) Path(name string) string { return filepath.Join(p.Dir, name) }

// Find locates the programs beside the running executable or in ../lib/keelson,
// and checks that they can run in an image that has nothing else.
func Find() (Programs, error) {
	beside, err := ownDir()
	if err != nil {
		return Programs{}, err
	}
	return find(beside)
}

// Bootstrap returns the program that has the embedded etcd. That is the running one, under whatever name,
// unless this is another program that uses Keelson's packages.
func (p Programs) Bootstrap() (string, error) {
	if build, known := debug.ReadBuildInfo(); known && build.Path == "keelson.dev/keelson/cmd/bootstrap" {
		return os.Executable()
	}
	beside, err := ownDir()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{p.Dir, beside} {
		if path, err := exec.LookPath(filepath.Join(dir, "bootstrap")); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot find the bootstrap of Keelson %s, which has the embedded etcd\n  copy it into %s", version.Version, beside)
}

func ownDir() (string, error) {
	executable, err := os.Executable()
	if err == nil {
		executable, err = filepath.EvalSymlinks(executable)
	}
	if err != nil {
		return "", fmt.Errorf("find this program's own file: %w", err)
	}
	return filepath.Dir(executable), nil
}

// installDirs lists where the programs may be, given the directory of the running one.
func installDirs(beside string) []string {
	return []string{beside, filepath.Join(beside, "../lib/keelson")}
}

func find(beside string) (Programs, error) {
	var evidence []string
	// Names such as "proxy" are common in a shared bin directory, so a bad set does not end the search.
	for _, dir := range installDirs(beside) {
		programs := Programs{Dir: dir}
		problems := programs.problems(runtime.GOARCH)
		if len(problems) == 0 {
			return programs, nil
		}
		evidence = append(evidence, problems...)
	}
	return Programs{}, fmt.Errorf("cannot find the node programs of Keelson %s\n  %s\n  copy %s from the same release or the same run of make into %s",
		version.Version, strings.Join(evidence, "\n  "), strings.Join(names, ", "), beside)
}

func (p Programs) problems(architecture string) []string {
	if err := version.Check(); err != nil {
		return []string{err.Error()}
	}
	var missing, problems []string
	for _, name := range names {
		if _, err := os.Stat(p.Path(name)); os.IsNotExist(err) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return []string{fmt.Sprintf("%s lacks %s", p.Dir, strings.Join(missing, ", "))}
	}
	for _, name := range names {
		err := checkStatic(p.Path(name), architecture)
		if err == nil && architecture == runtime.GOARCH {
			err = checkVersion(p.Path(name))
		}
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s %v", p.Path(name), err))
		}
	}
	return problems
}

var machines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "arm": elf.EM_ARM,
	"ppc64le": elf.EM_PPC64, "riscv64": elf.EM_RISCV, "s390x": elf.EM_S390,
}

func checkStatic(path, architecture string) error {
	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("is not a Linux program: %w", err)
	}
	defer file.Close()
	if want, known := machines[architecture]; known && file.Machine != want {
		return fmt.Errorf("is built for %s, and not for %s", strings.TrimPrefix(file.Machine.String(), "EM_"), architecture)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("is dynamically linked, and %s has no C library: build it with CGO_ENABLED=0", version.Image())
	}
	return nil
}

// checkVersion runs the program, because -trimpath keeps the linker's flags out of its build information.
func checkVersion(path string) error {
	if runtime.GOOS != "linux" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return fmt.Errorf("does not tell its version: %w", err)
	}
	if got := strings.TrimSpace(string(output)); got != version.Version {
		return fmt.Errorf("is of version %.80q", got)
	}
	return nil
}

// InstallBaton puts baton where the pods of its version mount it from.
func InstallBaton(root layout.Root, programs Programs) error {
	data, err := os.ReadFile(programs.Path("baton"))
	if err != nil {
		return err
	}
	return durable.WriteFile(root.Path(layout.BatonDir(programs.version()), "baton"), data, 0o755)
}
