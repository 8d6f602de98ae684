package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/version"
)

// plan is all that a render will do, worked out before it does any of it.
type plan struct {
	dir    string
	old    index
	files  []File
	result Result
}

func (f File) mode() fs.FileMode {
	if f.Secret {
		return 0o600
	}
	return 0o644
}

// compare finds what changes, and refuses to overwrite a file that render did not write.
func (p *plan) compare() error {
	var errs []error
	for _, file := range p.files {
		name := filepath.Join(p.dir, file.Name)
		current, err := os.ReadFile(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			errs = append(errs, err)
		case bytes.Equal(current, file.Data):
			if info, err := os.Stat(name); err == nil && info.Mode() == file.mode() {
				continue
			}
		// What is in tls/ is input too, and the keyring has judged it.
		case !slices.Contains(p.old.Files, file.Name) && !strings.HasPrefix(file.Name, "tls/"):
			errs = append(errs, fmt.Errorf("%s was not written by render, which needs that name\n  move it away, or render into another directory", name))
		}
		p.result.Written = append(p.result.Written, file.Name)
	}
	names := p.names()
	for _, name := range p.old.Files {
		// Only manifests are ever removed. A key that has lost its use stays.
		if dir, base := path.Split(name); (dir == ManifestsDir+"/" || dir == BootstrapManifestsDir+"/") &&
			strings.Trim(base, ".") != "" && !slices.Contains(names, name) {
			p.result.Removed = append(p.result.Removed, name)
		}
	}
	return errors.Join(errs...)
}

func (p *plan) names() []string {
	names := make([]string, len(p.files))
	for i, file := range p.files {
		names[i] = file.Name
	}
	slices.Sort(names)
	return names
}

// carryOut claims each name in the index before it writes the file, so that after a crash the next run
// still knows which files are its own, and Open knows that they are a mixture.
func (p *plan) carryOut() error {
	done := index{Format: indexFormat, Keelson: version.Version, Server: p.old.Server, Files: p.names()}
	if len(p.result.Written)+len(p.result.Removed) == 0 {
		return done.write(p.dir)
	}
	during := done
	during.Unfinished, during.Files = true, slices.Concat(done.Files, p.result.Removed)
	if err := during.write(p.dir); err != nil {
		return err
	}
	for _, private := range []string{"tls", "auth"} {
		if err := durable.MkdirAll(filepath.Join(p.dir, private), 0o700); err != nil {
			return err
		}
	}
	for _, name := range p.result.Removed {
		if err := durable.Remove(filepath.Join(p.dir, name)); err != nil {
			return err
		}
	}
	for _, file := range p.files {
		if !slices.Contains(p.result.Written, file.Name) {
			continue
		}
		if err := durable.WriteFile(filepath.Join(p.dir, file.Name), file.Data, file.mode()); err != nil {
			return err
		}
	}
	return done.write(p.dir)
}
