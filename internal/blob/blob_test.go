package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLocations(t *testing.T) {
	for text, want := range map[string]string{
		"s3://bucket": "s3://bucket ", "gs://bucket/a/": "gs://bucket a", "s3://bucket//a/b": "s3://bucket/a b", "/a": "/ a", "a/": ". a",
		"": "empty", "ftp://host/a": "not a place", "s3://": "bucket's name", "s3://key:password@host/a": "bucket's name", "s3://host:9000/a": "--endpoint",
	} {
		location, err := Parse(text)
		parent, name := location.Split()
		if got := fmt.Sprint(parent, " ", name); err == nil && got != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "password")) {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

// TestServers only works out addresses. It connects to none.
func TestServers(t *testing.T) {
	for _, row := range []struct{ scheme, endpoint, want string }{
		{GS, "", "https://storage.googleapis.com auto"}, {S3, "", "https://s3.amazonaws.com us-east-1"},
		{S3, "https://s3.eu-west-1.amazonaws.com", "https://s3.eu-west-1.amazonaws.com eu-west-1"},
		{S3, "store.example", "<nil> "}, {S3, "https://a:b@store.example", "<nil> "}, {S3, "https://store.example/bucket", "<nil> "},
	} {
		if server, region, _ := reach(Location{Scheme: row.scheme}, Options{Endpoint: row.endpoint}); fmt.Sprint(server, " ", region) != row.want {
			t.Errorf("%+v gives %v %s", row, server, region)
		}
	}
}

func TestDirectory(t *testing.T) {
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "new")
	store := directory(dir)
	must(store.Put(ctx, "good", strings.NewReader("one")))
	if _, err := store.Put(ctx, "good", strings.NewReader("two")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("replacing: %v", err)
	}
	if _, err := store.Put(ctx, "bad", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))); err == nil {
		t.Error("half a file is stored")
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := store.Put(cancelled, "late", strings.NewReader("x")); err == nil || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("got %v, and left %v", err, must(os.ReadDir(dir)))
	}
	for _, name := range []string{".dead.age.1.partial", ".live.age.2.partial"} {
		must(0, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if got := must(store.List(ctx)); !slices.Equal(got, []Object{{"good", 3}}) || string(must(os.ReadFile(filepath.Join(dir, "good")))) != "one" {
		t.Errorf("it lists %v", got)
	}
	must(0, store.Sweep(ctx, func(name string) bool { return name != "live.age" }))
	if left := must(os.ReadDir(dir)); len(left) != 2 || left[0].Name() != ".live.age.2.partial" {
		t.Errorf("a sweep leaves %v", left)
	}
}

// recorder shows which requests an upload makes, and what is on each. The lab runs a real server.
type recorder struct {
	t        *testing.T
	mutex    sync.Mutex
	requests []string
	size     int
	stored   bool
	failPart string
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	body, query, header := must(io.ReadAll(request.Body)), request.URL.Query(), request.Header
	r.requests = append(r.requests, strings.TrimSpace(request.Method+" "+strings.Join(slices.Sorted(maps.Keys(query)), ",")))
	if !strings.Contains(header.Get("Authorization"), "/auto/s3/aws4_request") || len(request.TransferEncoding) > 0 || header.Get("Content-Encoding") != "" {
		r.t.Errorf("%s %s has %v", request.Method, request.URL, header)
	}
	for name := range header {
		if strings.HasPrefix(name, "X-Amz-") && name != "X-Amz-Date" && name != "X-Amz-Content-Sha256" {
			r.t.Errorf("%s %s has the header %s", request.Method, request.URL, name)
		}
	}
	switch {
	case request.Method == http.MethodPut && query.Get("partNumber") == r.failPart:
		w.WriteHeader(http.StatusForbidden)
	case request.Method == http.MethodPut:
		if md5Sum, sha256Sum := sums(body); header.Get("Content-Md5") != md5Sum || header.Get("X-Amz-Content-Sha256") != sha256Sum {
			r.t.Errorf("a body has the checksums %v", header)
		}
		r.size, r.stored = r.size+len(body), !query.Has("uploadId")
		w.Header().Set("ETag", `"part"`)
	case query.Has("uploads"):
		fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
	case request.Method == http.MethodPost:
		if r.stored = true; header.Get("Content-Type") != "application/xml" || bytes.Contains(body, []byte("Checksum")) {
			r.t.Errorf("the last request has %v and %s", header, body)
		}
		fmt.Fprint(w, "<CompleteMultipartUploadResult><Bucket>bucket</Bucket></CompleteMultipartUploadResult>")
	case request.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	case r.stored:
		fmt.Fprintf(w, "<ListBucketResult><Contents><Key>p/file</Key><Size>%d</Size></Contents></ListBucketResult>", r.size)
	default:
		fmt.Fprint(w, "<ListBucketResult/>")
	}
}

func TestRequestsOfAnUpload(t *testing.T) {
	const (
		list, begin, part = "GET delimiter,encoding-type,fetch-owner,list-type,prefix", "POST uploads", "PUT partNumber,uploadId"
		finish, abort     = "POST uploadId", "DELETE uploadId"
	)
	zeros := func(size int) io.Reader { return bytes.NewReader(make([]byte, size)) }
	broken := func(size int) io.Reader { return io.MultiReader(zeros(size), iotest.ErrReader(io.ErrUnexpectedEOF)) }
	for name, row := range map[string]struct {
		content         io.Reader
		failPart        string
		taken, succeeds bool
		want            []string
	}{
		"small":              {zeros(10), "none", false, true, []string{list, "PUT", list}},
		"one whole part":     {zeros(partSize), "none", false, true, []string{list, begin, part, finish, list}},
		"two parts":          {zeros(partSize + 1), "none", false, true, []string{list, begin, part, part, finish, list}},
		"name taken":         {zeros(10), "none", true, false, []string{list}},
		"source breaks":      {broken(10), "none", false, false, []string{list}},
		"source breaks late": {broken(partSize + 1), "none", false, false, []string{list, begin, part, abort}},
		"part refused":       {zeros(partSize + 1), "2", false, false, []string{list, begin, part, part, abort}},
	} {
		t.Run(name, func(t *testing.T) {
			seen := &recorder{t: t, failPart: row.failPart, stored: row.taken}
			server := httptest.NewServer(seen)
			defer server.Close()
			store := must(Open(must(Parse("gs://bucket/p")), Options{Endpoint: server.URL, AccessKey: "id", SecretKey: "secret"}))
			_, err := store.Put(t.Context(), "file", row.content)
			if (err == nil) != row.succeeds || !slices.Equal(seen.requests, row.want) {
				t.Errorf("got %v after %q, want %q", err, seen.requests, row.want)
			}
		})
	}
}
