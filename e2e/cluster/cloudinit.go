//go:build linux

package cluster

import (
	"crypto/rand"

	"keelson.dev/keelson/pkg/pki"
)

// CloudInitOutput is where cloud-init keeps what user data's commands print.
const CloudInitOutput = "/var/log/cloud-init-output.log"

// FilesDir is what a FileServer serves.
const FilesDir = "/var/files"

// FileServer serves files of one host over HTTPS.
type FileServer struct {
	URL string
	ca  string
}

// ServeFiles starts a FileServer in the host, which lasts until the host is next off.
func (c *Cluster) ServeFiles() FileServer {
	c.t.Helper()
	ca := c.NewAuthority("files")
	cert, key := c.Issue(ca, pki.Request{CommonName: "file server", Names: []string{c.Host.Address()}, Server: true})
	s := FileServer{URL: "https://" + c.Host.Address() + ":8443", ca: string(pki.EncodeCerts(ca.Cert))}
	c.WriteFile("/root/files.pem", cert+key)
	c.WriteFile("/root/files.cfg", `listen files
  bind :8443 ssl crt /root/files.pem
  timeout connect 5s
  timeout client 1m
  timeout server 1m
  server httpd 127.0.0.1:8480
`)
	c.Sh("mkdir -p " + FilesDir + "; systemd-run busybox httpd -f -p 127.0.0.1:8480 -h " + FilesDir + "; systemd-run haproxy -db -f /root/files.cfg")
	return s
}

// Launch boots a blank host as a machine of a scaling group: it has none of Keelson's programs, trusts the
// file server, and has cloud-init run the user data from a NoCloud seed. It does not wait for cloud-init.
func (c *Cluster) Launch(userData string, trusted FileServer) {
	c.t.Helper()
	const seed, unit = "/var/lib/cloud/seed/nocloud", "/etc/systemd/system/cloud-final.service.d"
	c.Sh("rm /usr/local/bin/* /etc/cloud/cloud-init.disabled; mkdir -p " + seed + " " + unit)
	c.WriteFile(seed+"/user-data", userData)
	c.WriteFile(seed+"/meta-data", "instance-id: i-"+rand.Text()+"\n")
	c.WriteFile("/etc/ssl/certs/ca-certificates.crt", trusted.ca)
	// The other modules need what a lab host lacks, such as sshd and a package mirror.
	c.WriteFile("/etc/cloud/cloud.cfg.d/98-modules.cfg", `cloud_init_modules: [write-files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-per-boot, scripts-user, final-message]
`)
	// Otherwise the lab's boot would last until the machine has joined.
	c.WriteFile(unit+"/lab.conf", "[Service]\nType=exec\n")
	c.Run("cloud-init", "schema", "--config-file", seed+"/user-data")
	c.Shutdown()
	c.Boot()
}

// AwaitCloudInit waits for cloud-init to end, and returns whether it succeeded and what the user data printed.
func (c *Cluster) AwaitCloudInit() (succeeded bool, output string) {
	c.t.Helper()
	c.Within(longPatience, "cloud-init has ended", c.Succeeds("test -e /run/cloud-init/result.json || { tail "+CloudInitOutput+"; exit 1; }"))
	return c.Try("cloud-init", "status").Status == 0, c.Run("cat", CloudInitOutput)
}
