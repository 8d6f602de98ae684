package blob

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	// partSize is all the memory that an upload holds. Both services want at least 5 MiB, and at most 10,000 parts.
	partSize   = 8 << 20
	partLimit  = 5 * time.Minute
	abortLimit = 5 * time.Second
)

// The library's own uploader would choose parts of 500 MiB for a stream, and one unchecked request for Google.
// Without DisableContentSha256 it signs in chunks over plain HTTP. Each body's hash is signed instead.
var putOptions = minio.PutObjectOptions{ContentType: "application/octet-stream", DisableContentSha256: true}

func (b *bucket) Put(ctx context.Context, name string, content io.Reader) (size int64, _ error) {
	// Cloud Storage takes no precondition on a multipart upload.
	if _, taken, err := b.find(ctx, name); err != nil {
		return 0, err
	} else if taken {
		return 0, &fs.PathError{Op: "create", Path: b.location.Join(name).String(), Err: fs.ErrExist}
	}
	parts := &partReader{source: content, buffer: make([]byte, partSize)}
	first, err := parts.next()
	switch {
	case err != nil:
	case parts.ended:
		err = b.putWhole(ctx, name, first)
	default:
		err = b.putParts(ctx, name, first, parts)
	}
	if err != nil {
		return 0, err
	}
	stored, found, err := b.find(ctx, name)
	if err == nil && (!found || stored.Size != parts.total) {
		err = b.failure("upload", name, fmt.Errorf("the server took %d bytes, and lists %d", parts.total, stored.Size))
	}
	return parts.total, err
}

// find goes by a listing, so that a writer needs no right to read.
func (b *bucket) find(ctx context.Context, name string) (Object, bool, error) {
	objects, err := b.list(ctx, name)
	if i := slices.IndexFunc(objects, func(o Object) bool { return o.Name == name }); i >= 0 {
		return objects[i], true, err
	}
	return Object{}, false, err
}

func (b *bucket) putWhole(ctx context.Context, name string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, partLimit)
	defer cancel()
	md5Sum, sha256Sum := sums(data)
	_, err := b.core.PutObject(ctx, b.location.Bucket, b.key(name), bytes.NewReader(data), int64(len(data)), md5Sum, sha256Sum, putOptions)
	return b.failure("upload", name, err)
}

func (b *bucket) putParts(ctx context.Context, name string, data []byte, parts *partReader) (err error) {
	bucket, key := b.location.Bucket, b.key(name)
	id, err := b.core.NewMultipartUpload(ctx, bucket, key, putOptions)
	if err != nil {
		return b.failure("upload", name, err)
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortLimit)
			defer cancel()
			_ = b.core.AbortMultipartUpload(ctx, bucket, key, id) // or Sweep will
		}
	}()
	var sent []minio.CompletePart
	for len(data) > 0 {
		number, options := len(sent)+1, minio.PutObjectPartOptions{DisableContentSha256: true}
		options.Md5Base64, options.Sha256Hex = sums(data)
		limited, cancel := context.WithTimeout(ctx, partLimit)
		part, err := b.core.PutObjectPart(limited, bucket, key, id, number, bytes.NewReader(data), int64(len(data)), options)
		if cancel(); err != nil {
			return b.failure("upload", name, err)
		}
		sent = append(sent, minio.CompletePart{PartNumber: number, ETag: part.ETag})
		if data, err = parts.next(); err != nil {
			return err
		}
	}
	_, err = b.core.CompleteMultipartUpload(ctx, bucket, key, id, sent, minio.PutObjectOptions{ContentType: "application/xml"})
	return b.failure("upload", name, err)
}

// sums returns the Content-MD5 by which the server checks a body, and the hash that the signature covers.
func sums(data []byte) (md5Base64, sha256Hex string) {
	weak, strong := md5.Sum(data), sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(weak[:]), hex.EncodeToString(strong[:])
}

// partReader cuts a stream into parts, which all share one buffer.
type partReader struct {
	source io.Reader
	buffer []byte
	total  int64
	ended  bool
}

// next returns nothing after the end. io.ReadFull would not tell that from a source's own io.ErrUnexpectedEOF.
func (p *partReader) next() ([]byte, error) {
	filled := 0
	for filled < len(p.buffer) && !p.ended {
		n, err := p.source.Read(p.buffer[filled:])
		if filled, p.ended = filled+n, err == io.EOF; err != nil && !p.ended {
			return nil, err
		}
	}
	p.total += int64(filled)
	return p.buffer[:filled], nil
}
