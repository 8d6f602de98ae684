package credentials

import (
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/pkg/pki"
)

// Problem is a credential that cannot be used as it is.
type Problem struct {
	Path    string `json:"path"`
	Message string `json:"message"`
	// Renewable means that Ensure mends it on this node, with no API.
	Renewable bool `json:"renewable"`
}

func (p Problem) String() string { return p.Path + ": " + p.Message }

// Ensure issues every certificate that is missing, damaged, wrong for the node or past two thirds of its life,
// and returns the files that it wrote. When one authority is lost it still does all that the others allow.
func Ensure(root layout.Root, node nodestate.Node, now time.Time) (changed []string, err error) {
	return ensure(writer{root: root}, node, now)
}

// Renew is Ensure, and issues the sound certificates again too. A worker can issue none.
func Renew(root layout.Root, node nodestate.Node, now time.Time) (changed []string, err error) {
	return ensure(writer{root: root, forced: true}, node, now)
}

func ensure(w writer, node nodestate.Node, now time.Time) (changed []string, err error) {
	root := w.root
	if node.Name == "" || !node.Address.IsValid() {
		return nil, errors.New("certificates need the node's name and address")
	}
	unlock, err := lock(root)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for _, name := range clients {
		if err := durable.MkdirAll(root.Path(layout.Credentials(string(name))), 0o700); err != nil {
			return nil, err
		}
	}
	// A worker has these directories too, or the pods of a new role would back off for minutes.
	if err := durable.MkdirAll(root.Path(etcdDir), 0o755); err != nil {
		return nil, err
	}
	s := takeSurvey(root, node, now)
	var errs []error
	for _, l := range s.leaves {
		if authority := s.authorities[l.authority]; authority != nil {
			if err := w.ensure(l, authority, now); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", l.path, err))
			}
		}
	}
	// The kubeconfigs come last, so that none names a file that is not there yet.
	for _, f := range s.derived {
		errs = append(errs, w.write(f))
	}
	for _, problem := range s.lost {
		advice := "restore it from the asset directory's tls/ or from another server"
		if problem.Path == EncryptionFile && outdated(root, nil) {
			advice = restoreEncryption
		}
		errs = append(errs, fmt.Errorf("%s\n  %s", problem, advice))
	}
	if node.IsServer() {
		errs = append(errs, keepSpare(root))
	}
	return w.changed, errors.Join(errs...)
}

// Check lists the credentials that cannot be used now. It changes nothing.
func Check(root layout.Root, node nodestate.Node, now time.Time) []Problem {
	s := takeSurvey(root, node, now)
	problems := s.lost
	for _, l := range s.leaves {
		authority := s.authorities[l.authority]
		if _, err := l.read(root, authority, now); err != nil {
			problems = append(problems, Problem{Path: l.path, Message: err.Error(), Renewable: authority != nil})
		}
	}
	for _, f := range s.derived {
		if !f.onDisk(root) {
			problems = append(problems, Problem{Path: f.path, Message: "it is missing or has been changed", Renewable: true})
		}
	}
	return problems
}

type writer struct {
	root    layout.Root
	forced  bool
	changed []string
}

func (w *writer) ensure(l leaf, authority *pki.Authority, now time.Time) error {
	current, err := l.read(w.root, authority, now)
	if err != nil || w.forced || l.due(current.cert, authority, now) {
		if current, err = l.reissue(current, authority, now); err != nil {
			return err
		}
	}
	return w.store(l, current, authority, now)
}

func (w *writer) store(l leaf, p pair, authority *pki.Authority, now time.Time) error {
	files, err := l.files(p, authority, now)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := w.write(f); err != nil {
			return err
		}
	}
	if l.form != behindLink || len(files) == 0 {
		return nil
	}
	target := path.Base(files[0].path)
	if _, err := os.Lstat(w.root.Path(l.path)); err == nil {
		if err := durable.WriteFile(w.root.Path(kubeletMarker), []byte(target), public); err != nil {
			return err
		}
	}
	w.changed = append(w.changed, l.path)
	return durable.Symlink(target, w.root.Path(l.path))
}

func (w *writer) write(f file) error {
	if f.onDisk(w.root) {
		return nil
	}
	if err := durable.WriteFile(w.root.Path(f.path), f.data, f.mode); err != nil {
		return err
	}
	w.changed = append(w.changed, f.path)
	return nil
}
