package controller

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/filesum"
)

// programs are the files of the node image, which lie beside the controller's own.
type programs struct {
	dir string

	mutex  sync.Mutex
	listed []admission.Program
}

func programsIn(dir string) *programs { return &programs{dir: dir} }

// list reads the programs once, when they are first asked for.
func (p *programs) list() ([]admission.Program, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.listed != nil {
		return p.listed, nil
	}
	entries, err := os.ReadDir(p.dir)
	if err != nil {
		return nil, err
	}
	var found []admission.Program
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Mode()&0o001 == 0 {
			continue
		}
		program, err := describeProgram(filepath.Join(p.dir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("read the node image's programs: %w", err)
		}
		found = append(found, program)
	}
	p.listed = found
	return found, nil
}

func describeProgram(path string) (admission.Program, error) {
	info, err := os.Stat(path)
	if err != nil {
		return admission.Program{}, err
	}
	sum, err := filesum.SHA256(path)
	return admission.Program{Name: info.Name(), Size: info.Size(), SHA256: sum}, err
}

// ServeHTTP serves only what is listed: the container also has the cluster's keys.
func (p *programs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	listed, err := p.list()
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case !slices.ContainsFunc(listed, func(program admission.Program) bool { return program.Name == name }):
		http.NotFound(w, r)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeFile(w, r, filepath.Join(p.dir, name))
	}
}
