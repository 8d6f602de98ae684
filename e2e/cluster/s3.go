//go:build linux

package cluster

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/pkg/pki"
)

// S3 is a real S3 server on a lab host. It checks signatures and checksums.
type S3 struct {
	Endpoint             string
	AccessKey, SecretKey string
	// CA is the PEM of its authority, if it serves HTTPS.
	CA string

	host *Cluster
}

const (
	// S3Data holds a directory for each bucket, in which each object is a file.
	S3Data = "/var/lib/s3"
	// S3Secret is the Secret in kube-system that GiveSecret makes.
	S3Secret = "s3-credentials"
)

// StartS3 serves empty buckets over plain HTTP from a host, also after a boot. The first use builds the server.
func (c *Cluster) StartS3(host string, buckets ...string) *S3 {
	c.t.Helper()
	return c.startS3(host, "http", buckets)
}

// StartS3WithTLS is StartS3 for HTTPS, with an authority of its own.
func (c *Cluster) StartS3WithTLS(host string, buckets ...string) *S3 {
	c.t.Helper()
	return c.startS3(host, "https", buckets)
}

func (c *Cluster) startS3(host, scheme string, buckets []string) *S3 {
	c.t.Helper()
	path, err := lab.S3Server(c.t.Context(), lab.Options{Progress: os.Stderr})
	c.Must(err)
	program, err := os.ReadFile(path)
	c.Must(err)
	s := &S3{AccessKey: "keelson", SecretKey: rand.Text(), host: c.On(host)}
	address := net.JoinHostPort(s.host.Host.Address(), "7070")
	s.Endpoint = scheme + "://" + address
	c.Must(s.host.Host.WriteFile(c.t.Context(), "/var/opt/versitygw", program, 0o755))
	command := "/var/opt/versitygw -dir " + S3Data + " -listen " + address
	if scheme == "https" {
		command += s.certify()
	}
	s.host.WriteFile("/etc/systemd/system/s3.service",
		fmt.Sprintf("[Service]\nEnvironment=%s\nExecStart=%s\n[Install]\nWantedBy=multi-user.target\n", strings.Join(s.keys(), " "), command))
	s.host.Sh("mkdir -p " + S3Data + "; systemctl enable s3; sync -f /var")
	s.Start()
	for _, bucket := range buckets {
		s.Request("PUT", "/"+bucket)
	}
	return s
}

func (s *S3) certify() (flags string) {
	c := s.host
	authority := c.NewAuthority("lab-s3")
	cert, key := c.Issue(authority, pki.Request{CommonName: "s3", Names: []string{c.Host.Address()}, Server: true})
	s.CA = string(pki.EncodeCerts(authority.Cert))
	c.WriteFile("/etc/s3/ca.crt", s.CA)
	c.WriteFile("/etc/s3/server.pem", cert+key)
	return " -cert /etc/s3/server.pem -key /etc/s3/server.pem"
}

func (s *S3) keys() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey}
}

// Command returns a command line that has the server's address and key in its environment.
func (s *S3) Command(args ...string) []string {
	return append(append([]string{"env", "AWS_ENDPOINT_URL=" + s.Endpoint}, s.keys()...), args...)
}

// GiveSecret makes S3Secret in c's cluster.
func (s *S3) GiveSecret(c *Cluster) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: kube-system},
  stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q, ca.crt: %q}}`, S3Secret, s.AccessKey, s.SecretKey, s.CA))
}

// For returns the same server, reporting to another story.
func (s *S3) For(t T) *S3 {
	view := *s
	view.host = s.host.For(t)
	return &view
}

func (s *S3) curl(args ...string) []string {
	if s.CA != "" {
		args = append(args, "--cacert", "/etc/s3/ca.crt")
	}
	return append([]string{"curl", "--silent", "--show-error", "--max-time", "10"}, args...)
}

// Request sends a signed request with no body, which must succeed, and returns the answer.
func (s *S3) Request(method, path string) string {
	s.host.t.Helper()
	return s.host.Run(s.curl("--fail-with-body", "--request", method, "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", s.AccessKey+":"+s.SecretKey,
		"--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", s.Endpoint+path)...)
}

// Start starts a server that was stopped, and waits until it answers.
func (s *S3) Start() {
	s.host.t.Helper()
	s.host.Run("systemctl", "start", "s3")
	s.host.Within(20*time.Second, "the S3 server answers", s.host.Succeeds(strings.Join(s.curl(s.Endpoint), " ")))
}

// Stop ends the server at once.
func (s *S3) Stop() {
	s.host.t.Helper()
	s.host.Run("systemctl", "stop", "s3")
}
