package nodeimage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/version"
)

// Downloadable returns why this machine cannot use the programs that the cluster offers, or nil.
func Downloadable(info admission.Info) error {
	offers := func(name string) bool {
		return slices.ContainsFunc(info.Programs, func(p admission.Program) bool { return p.Name == name })
	}
	switch {
	case info.Architecture != runtime.GOARCH:
		return fmt.Errorf("the cluster offers programs for %s, and this machine is %s\n  install Keelson %s here, with all its programs", info.Architecture, runtime.GOARCH, info.Keelson)
	case !offers("baton") || !offers("proxy") || !version.IsTag(info.Keelson) ||
		slices.ContainsFunc(info.Programs, func(p admission.Program) bool { return !version.IsTag(p.Name) }):
		return fmt.Errorf("ConfigMap %s has no usable list of programs\n  install Keelson %s here, with all its programs", admission.InfoName, info.Keelson)
	}
	return nil
}

// Download makes dir hold the cluster's programs, and fetches only those that are not whole there already.
// It syncs nothing, since every call checks each file again.
func Download(ctx context.Context, dir string, info admission.Info, open func(ctx context.Context, name string) (io.ReadCloser, error)) (Programs, error) {
	if err := Downloadable(info); err != nil {
		return Programs{}, err
	}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return Programs{}, err
	}
	programs := Programs{Dir: dir, Version: info.Keelson}
	var group errgroup.Group
	for _, program := range info.Programs {
		programs.Names = append(programs.Names, program.Name)
		path := programs.Path(program.Name)
		group.Go(func() error {
			if holds(path, program) {
				return nil
			}
			source, err := open(ctx, program.Name)
			if err == nil {
				err = errors.Join(save(path, program, source), source.Close())
			}
			if err != nil {
				return fmt.Errorf("cannot download %s: %w", program.Name, err)
			}
			return nil
		})
	}
	return programs, group.Wait()
}

func holds(path string, program admission.Program) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return copyChecked(io.Discard, file, program) == nil
}

// save never leaves an unchecked file under a program's name.
func save(path string, program admission.Program, source io.Reader) error {
	file, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	if err := errors.Join(copyChecked(file, source, program), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

func copyChecked(to io.Writer, from io.Reader, program admission.Program) error {
	digest := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, digest), io.LimitReader(from, program.Size+1)); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); got != program.SHA256 {
		return fmt.Errorf("its SHA-256 is %.12s, and the cluster lists %.12s", got, program.SHA256)
	}
	return nil
}
