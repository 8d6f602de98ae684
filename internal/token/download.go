package token

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"keelson.dev/keelson/internal/filesum"
	"keelson.dev/keelson/internal/outbound"
)

// Download is where a machine gets Keelson from: bootstrap itself, or a .tar.gz that holds it.
type Download struct {
	// url needs no credentials. object is for the cloud's own command, which has the machine's.
	url, object, endpoint string
	sha256                string
	proxy                 *outbound.Proxy
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]+[a-z0-9]$`)

// ParseDownload reads an https://, s3:// or gs:// address. An endpoint stands in for Amazon's or Google's server.
// Its errors do not quote the address, which may be a signed one.
func ParseDownload(address, endpoint string) (Download, error) {
	address = strings.TrimSpace(address)
	if !utf8.ValidString(address) || strings.ContainsFunc(address, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return Download{}, errors.New("the address has a character that cannot be printed")
	}
	scheme, rest, _ := strings.Cut(address, "://")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "s3" || scheme == "gs":
		return parseObject(scheme, rest, endpoint)
	case scheme != "https":
		return Download{}, errors.New("the address must begin with https://, s3:// or gs://")
	case endpoint != "":
		return Download{}, errors.New("an endpoint is only for an s3:// or gs:// address")
	}
	switch u, err := url.Parse(address); {
	case strings.Contains(address, " "):
		return Download{}, errors.New("the address has a space; write it as %20")
	case err != nil || u.Hostname() == "":
		return Download{}, errors.New("the address is not a URL with a host")
	case u.Path == "" || strings.HasSuffix(u.Path, "/"):
		return Download{}, errors.New("the address names no file")
	}
	return Download{url: scheme + "://" + rest}, nil
}

func parseObject(scheme, name, endpoint string) (Download, error) {
	bucket, key, _ := strings.Cut(name, "/")
	switch {
	case !bucketName.MatchString(bucket):
		return Download{}, fmt.Errorf("%.80q is not a bucket's name", bucket)
	case key == "" || strings.HasSuffix(key, "/"):
		return Download{}, fmt.Errorf("the address names no object; write %s://BUCKET/KEY", scheme)
	}
	d := Download{object: scheme + "://" + name, endpoint: strings.TrimRight(endpoint, "/")}
	if u, err := url.Parse(d.endpoint); endpoint != "" &&
		(err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(endpoint, "?# ")) {
		return Download{}, errors.New("the endpoint must be a server's URL, such as https://s3.eu-west-1.amazonaws.com")
	}
	// A key is plain text, and S3 would read a + in a path as a space.
	path := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))
	switch {
	case scheme == "gs":
		d.url = cmp.Or(d.endpoint, "https://storage.googleapis.com") + "/" + bucket + "/" + path
	case endpoint != "" || strings.ContainsAny(bucket, "._"):
		// Amazon's certificate does not cover such a bucket's own host name.
		d.url = cmp.Or(d.endpoint, "https://s3.amazonaws.com") + "/" + bucket + "/" + path
	default:
		d.url = "https://" + bucket + ".s3.amazonaws.com/" + path
	}
	return d, nil
}

// String returns the address without its password or signature.
func (d Download) String() string {
	u, err := url.Parse(d.url)
	if d.object != "" || err != nil {
		return d.object
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// IsArchive reports whether the file's name is a tarball's. The machine goes by the content.
func (d Download) IsArchive() bool {
	return strings.HasSuffix(d.String(), ".tar.gz") || strings.HasSuffix(d.String(), ".tgz")
}

// Expecting returns the download with the SHA-256, in hex, that the file must have.
func (d Download) Expecting(sum string) (Download, error) {
	if d.sha256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(sum)), "sha256:"); !fingerprint.MatchString(d.sha256) {
		return Download{}, errors.New("a SHA-256 is 64 hexadecimal digits")
	}
	return d, nil
}

// SumOf returns the SHA-256 of a file that a machine could install.
func SumOf(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start := make([]byte, len(elf.ELFMAG))
	if _, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	if string(start) != elf.ELFMAG && !strings.HasPrefix(string(start), "\x1f\x8b") {
		return "", fmt.Errorf("%s is neither a Linux program nor a .tar.gz", name)
	}
	return filesum.SHA256(name)
}
