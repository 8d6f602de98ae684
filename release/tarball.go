package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// tarball archives a directory under its own name. Nothing of the machine or the moment goes in.
func (r release) tarball(w io.Writer, dir string) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	err := walk(dir, func(name string, info fs.FileInfo) (err error) {
		file := filepath.Join(dir, name)
		header := &tar.Header{Name: path.Join(filepath.Base(dir), name), Mode: int64(info.Mode().Perm()), ModTime: r.date, Uname: "root", Gname: "root"}
		switch info.Mode().Type() {
		case fs.ModeDir:
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		case fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			if header.Linkname, err = os.Readlink(file); err != nil {
				return err
			}
		default:
			header.Typeflag, header.Size = tar.TypeReg, info.Size()
		}
		if err := archive.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
			return err
		}
		return copyFrom(archive, file)
	})
	return errors.Join(err, archive.Close(), compressed.Close())
}
