package up

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"

	"keelson.dev/keelson/internal/filesum"
	"keelson.dev/keelson/internal/nodeimage"
)

// program is a file of the operator's that a host may need.
type program struct {
	name, path string
	sum        func() (string, error)
}

func newProgram(name, path string) program {
	return program{name, path, sync.OnceValues(func() (string, error) { return filesum.SHA256(path) })}
}

// Supplies are the Linux programs at hand, by architecture.
type Supplies struct {
	// images is what an upgrade delivers.
	images map[string]nodeimage.Programs
	// keelson holds the same with bootstrap, which is the last.
	keelson  map[string][]program
	kubelets map[string]program
	// evidence says why other directories were passed over.
	evidence []string
}

// FindSupplies looks for Keelson's programs where upgrade does, and for bootstrap beside them. Its error is the arguments' fault.
func FindSupplies(dirs, kubelets []string) (s Supplies, err error) {
	s.keelson, s.kubelets = map[string][]program{}, map[string]program{}
	if s.images, s.evidence, err = nodeimage.FindAll(dirs); err != nil {
		return s, err
	}
	for architecture, programs := range s.images {
		bootstrap := programs.Path("bootstrap")
		if own, err := os.Executable(); err == nil && runtime.GOOS == "linux" && runtime.GOARCH == architecture {
			bootstrap = own
		}
		if nodeimage.Architecture(bootstrap) != architecture {
			s.evidence = append(s.evidence, fmt.Sprintf("%s lacks a bootstrap for Linux on %s", programs.Dir, architecture))
			continue
		}
		for _, name := range programs.All() {
			s.keelson[architecture] = append(s.keelson[architecture], newProgram(name, programs.Path(name)))
		}
		s.keelson[architecture] = append(s.keelson[architecture], newProgram("bootstrap", bootstrap))
	}
	for _, file := range kubelets {
		if err := s.addKubelet(file); err != nil {
			return s, fmt.Errorf("--kubelet: %w", err)
		}
	}
	return s, nil
}

func (s Supplies) addKubelet(file string) error {
	if _, err := os.Stat(file); err != nil {
		return err
	}
	architecture := nodeimage.Architecture(file)
	if architecture == "" {
		return fmt.Errorf("%s is not a Linux program", file)
	}
	// Kubernetes' other programs answer --version just as the kubelet does.
	if built, err := buildinfo.ReadFile(file); err == nil && strings.Contains(built.Path, "/") && path.Base(built.Path) != "kubelet" {
		return fmt.Errorf("%s is %s, and no kubelet", file, path.Base(built.Path))
	}
	if other, taken := s.kubelets[architecture]; taken {
		return fmt.Errorf("%s and %s are both for %s", other.path, file, architecture)
	}
	s.kubelets[architecture] = newProgram("kubelet", file)
	return nil
}

// bootstrap needs an architecture for which there are programs, as a plan makes sure.
func (s Supplies) bootstrap(architecture string) program {
	programs := s.keelson[architecture]
	return programs[len(programs)-1]
}
