// Package blob stores large files in a directory, in an S3 bucket or in Google Cloud Storage.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// Store is one directory, or what lies directly under one prefix of a bucket.
type Store interface {
	// Put stores content under a name that is not taken. The name appears only if content ends with io.EOF
	// and all of it is stored. Memory does not depend on its size.
	Put(ctx context.Context, name string, content io.Reader) (size int64, _ error)
	// Get fails with fs.ErrNotExist if there is no such file.
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// List takes a directory that does not exist for an empty one.
	List(ctx context.Context) ([]Object, error)
	Delete(ctx context.Context, name string) error
	// Sweep discards what remains of each Put that was killed, if abandoned says so of its name.
	Sweep(ctx context.Context, abandoned func(name string) bool) error
}

// Object is one stored file.
type Object struct {
	Name string
	Size int64
}

// The schemes. A directory has none.
const (
	S3 = "s3"
	GS = "gs"
)

// Location is a path, s3://BUCKET/PATH or gs://BUCKET/PATH.
type Location struct{ Scheme, Bucket, Path string }

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)

// Parse reads a location. Nothing in it is escaped.
func Parse(text string) (Location, error) {
	scheme, rest, remote := strings.Cut(text, "://")
	switch {
	case text == "":
		return Location{}, errors.New("the location is empty")
	case !remote:
		return Location{Path: filepath.Clean(text)}, nil
	case scheme != S3 && scheme != GS:
		return Location{}, fmt.Errorf("%s:// is not a place for snapshots; give a path, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX", scheme)
	}
	bucket, key, _ := strings.Cut(rest, "/")
	if !bucketName.MatchString(bucket) {
		// It is not quoted, since it may hold a password.
		return Location{}, fmt.Errorf("a bucket's name must follow %s://; a server's address belongs in --endpoint", scheme)
	}
	return Location{Scheme: scheme, Bucket: bucket, Path: path.Clean("/" + key)[1:]}, nil
}

// Remote reports whether the location is in a bucket.
func (l Location) Remote() bool { return l.Scheme != "" }

func (l Location) String() string {
	if !l.Remote() {
		return l.Path
	}
	return l.Scheme + "://" + path.Join(l.Bucket, l.Path)
}

// Join returns the location of a file in this one.
func (l Location) Join(name string) Location {
	l.Path = path.Join(l.Path, name)
	return l
}

// Split returns what holds the location, and its name there. A whole bucket has no name.
func (l Location) Split() (parent Location, name string) {
	dir, name := path.Split(l.Path)
	if l.Path = strings.TrimSuffix(dir, "/"); !l.Remote() {
		l.Path = filepath.Clean(dir)
	}
	return l, name
}

// Open makes no request, and creates nothing. A directory needs no options.
func Open(location Location, options Options) (Store, error) {
	if !location.Remote() {
		return directory(location.Path), nil
	}
	return openBucket(location, options)
}
