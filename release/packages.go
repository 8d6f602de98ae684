package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// makePackage has nfpm write a .deb or an .rpm, as the file's name says.
func (r release) makePackage(ctx context.Context, p platform, tree, file string) error {
	checkout, err := os.Getwd()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(checkout, "bin/nfpm"), "package", "--config", filepath.Join(checkout, "release/nfpm.yaml"), "--target", file)
	cmd.Dir = tree
	cmd.Env = []string{"ARCH=" + p.arch, "VERSION=" + r.packageVersion(), fmt.Sprint("SOURCE_DATE_EPOCH=", r.date.Unix()), "TMPDIR=" + filepath.Dir(tree)}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make %s: %w\n%s", filepath.Base(file), err, output)
	}
	return nil
}

// packageVersion is one that dpkg and rpm put in order. A build between two releases ends in a hash, so its date goes first.
func (r release) packageVersion() string {
	number, build, between := strings.Cut(strings.TrimPrefix(r.version, "v"), "-")
	if number == "" || number[0] < '0' || number[0] > '9' {
		number, build, between = "0", r.version, true
	}
	if between {
		number += "~" + r.date.Format("20060102150405") + "." + build
	}
	return strings.NewReplacer("-", ".", "_", ".").Replace(number)
}
