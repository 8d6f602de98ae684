package token

import (
	"strings"
	"testing"
)

func TestParseDownload(t *testing.T) {
	for _, c := range []struct{ address, endpoint, want string }{
		{" HTTPS://example.com/bootstrap?a=b\n", "", "https://example.com/bootstrap?a=b"},
		{"s3://bucket/v1+2/a b#?", "", "https://bucket.s3.amazonaws.com/v1%2B2/a%20b%23%3F"},
		{"s3://my.bucket/a%2Fb", "", "https://s3.amazonaws.com/my.bucket/a%252Fb"},
		{"s3://bucket/k", "http://[2001:db8::1]:9000/", "http://[2001:db8::1]:9000/bucket/k"},
		{"gs://my_bucket/k", "", "https://storage.googleapis.com/my_bucket/k"},
	} {
		if got, err := ParseDownload(c.address, c.endpoint); err != nil || got.url != c.want {
			t.Errorf("%+v: %q, %v", c, got.url, err)
		}
	}
	for _, c := range []struct{ address, endpoint, want string }{
		{"http://example.com/bootstrap", "", "must begin with"},
		{"/tmp/bootstrap", "", "must begin with"},
		{"https:///bootstrap", "", "with a host"},
		{"https://example.com/", "", "no file"},
		{"https://example.com/a b", "", "%20"},
		{"https://example.com/a\nb", "", "cannot be printed"},
		{"https://example.com/a", "https://example.com", "only for"},
		{"s3://bucket", "", "no object"},
		{"gs://Bucket/k", "", "bucket's name"},
		{"s3://bucket/k", "example.com", "server's URL"},
		{"s3://bucket/k", "/", "server's URL"},
	} {
		if _, err := ParseDownload(c.address, c.endpoint); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
