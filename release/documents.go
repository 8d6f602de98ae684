package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra/doc"

	"keelson.dev/keelson/internal/cli"
)

// documents writes all that is not a program.
func (r release) documents(ctx context.Context, share string) error {
	manual := filepath.Join(share, "doc/keelson")
	return errors.Join(r.manPages(filepath.Join(share, "man/man1")), completions(share), copyManual(manual), notices(ctx, filepath.Join(manual, "NOTICES")))
}

func (r release) manPages(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := cli.Command()
	root.DisableAutoGenTag = true
	root.InitDefaultCompletionCmd()
	return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Date: &r.date, Source: "Keelson " + r.version, Manual: "Keelson"}, dir)
}

func completions(share string) error {
	root := cli.Command()
	return errors.Join(
		generate(filepath.Join(share, "bash-completion/completions/bootstrap"), func(w io.Writer) error { return root.GenBashCompletionV2(w, true) }),
		generate(filepath.Join(share, "fish/vendor_completions.d/bootstrap.fish"), func(w io.Writer) error { return root.GenFishCompletion(w, true) }),
		generate(filepath.Join(share, "zsh/site-functions/_bootstrap"), root.GenZshCompletion))
}

func copyManual(dir string) error {
	var errs []error
	for _, name := range []string{"docs", "examples"} {
		errs = append(errs, os.CopyFS(filepath.Join(dir, name), os.DirFS(name)))
	}
	for _, name := range []string{"LICENSE", "README.md"} {
		errs = append(errs, generate(filepath.Join(dir, name), func(w io.Writer) error { return copyFrom(w, name) }))
	}
	return errors.Join(errs...)
}

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([.-](txt|md|[a-z0-9.-]{3,}))?$`)

// notices gathers the licences of the modules that the programs link, which ask to go with them.
func notices(ctx context.Context, file string) error {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}`
	listed, err := platform{"linux", "amd64"}.goCommand(ctx, []string{"list", "-deps", "-f", format}, append([]string{"bootstrap"}, nodePrograms...)).Output()
	if err != nil {
		return fmt.Errorf("list the modules: %w", err)
	}
	return generate(file, func(w io.Writer) error {
		for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(listed)))) {
			module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
			entries, err := os.ReadDir(dir)
			if err != nil {
				return err
			}
			for _, entry := range entries {
				if entry.Type().IsRegular() && licenceFile.MatchString(entry.Name()) {
					_, err := fmt.Fprintf(w, "\n======== %s: %s\n\n", module, entry.Name())
					if err := errors.Join(err, copyFrom(w, filepath.Join(dir, entry.Name()))); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

func generate(file string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := errors.Join(write(&content), os.MkdirAll(filepath.Dir(file), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(file, content.Bytes(), 0o644)
}

func copyFrom(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
