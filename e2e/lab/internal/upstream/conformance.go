//go:build linux

package upstream

import (
	"archive/tar"
	"context"
	"path/filepath"
	"runtime"
	"slices"

	"keelson.dev/keelson/e2e/lab/internal/cache"
)

// conformanceRevision is raised whenever the tests' images change, to retire cached ones.
const conformanceRevision = "2"

// testPackages hold the programs that upstream's test images take from Alpine and Debian.
var testPackages = []string{"bind9-dnsutils", "busybox-static", "ca-certificates", "curl", "iproute2", "netcat-openbsd", "nginx", "socat"}

// Conformance is upstream's test suite.
type Conformance struct {
	// Programs holds e2e.test and ginkgo.
	Programs string
	// Images are OCI image layouts.
	Images []string
}

// BuildConformance returns the suite of the default Kubernetes version, building whatever the cache lacks.
func BuildConformance(ctx context.Context, c cache.Cache, tools string) (Conformance, error) {
	p, err := conformancePin(tools)
	if err != nil {
		return Conformance{}, err
	}
	programs, err := c.Get(ctx, suite(ctx, p))
	if err != nil {
		return Conformance{}, err
	}
	debian, err := c.Get(ctx, cache.Part{
		Name:   "conformance-debian",
		Inputs: slices.Concat([]string{debianSuite, runtime.GOARCH}, testPackages),
		Build:  func(dir string) error { return debootstrap(ctx, dir, testPackages) },
	})
	if err != nil {
		return Conformance{}, err
	}
	layout, err := c.Get(ctx, cache.Part{
		Name:   "conformance-images",
		Inputs: []string{filepath.Base(programs), filepath.Base(debian), imagesRevision, conformanceRevision},
		Build: func(dir string) error {
			source, err := sourceOf(ctx, p)
			if err != nil {
				return err
			}
			return writeLayout(dir, debian, testImages(programs, filepath.Join(source, "test/images"))...)
		},
	})
	return Conformance{Programs: programs, Images: []string{layout}}, err
}

func conformancePin(tools string) (pin, error) {
	return readPin(filepath.Join(tools, "conformance"), "k8s.io/kubernetes")
}

func suite(ctx context.Context, p pin) cache.Part {
	flags := versionFlags(p.version)
	part := programs(ctx, p, flags...)
	build := part.Build
	part.Build = func(dir string) error {
		if err := build(dir); err != nil {
			return err
		}
		test := slices.Concat([]string{"test", "-c", "-vet=off"}, buildArgs(filepath.Join(dir, "e2e.test"), p.module+"/test/e2e", flags))
		return run(goCommand(ctx, p.dir, test...))
	}
	return part
}

// testImages have the names that e2e.test -list-images prints. The lab's own pause and etcd serve too.
func testImages(programs, source string) []image {
	const registry = "registry.k8s.io/e2e-test-images/"
	agnhost := func(name, command, pages string) image {
		return image{
			name: registry + name, programs: map[string]string{"/agnhost": filepath.Join(programs, "agnhost")},
			entrypoint: []string{"/agnhost"}, cmd: []string{command}, shell: true,
			fill: func(l *layer) {
				l.networkTools()
				l.symlink("/agnhost-2", "agnhost")
				l.add(tar.Header{Name: "/uploads", Typeflag: tar.TypeDir, Mode: 0o755}, nil)
				l.text("/etc/passwd", passwd+"user-defined-in-image:x:1000:1000::/:/bin/sh\n")
				l.text("/etc/group", group+"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n")
				files := []string{"agnhost/porter/localhost.crt", "agnhost/porter/localhost.key"}
				if pages != "" {
					files = append(files, pages+"/html/data.json", pages+"/html/"+pages+".jpg")
				}
				for _, name := range files {
					l.file(tar.Header{Name: "/" + filepath.Base(name), Mode: 0o644}, filepath.Join(source, name))
				}
			},
		}
	}
	return []image{
		agnhost("agnhost:2.66.1", "pause", ""),
		agnhost("agnhost:2.55", "pause", ""),
		agnhost("kitten:1.8", "test-webserver", "kitten"),
		agnhost("nautilus:1.8", "test-webserver", "nautilus"),
		{name: registry + "busybox:1.37.0-2", cmd: []string{"sh"}, shell: true, fill: (*layer).bash},
		{name: registry + "glibc-dns-testing:2.1.1", cmd: []string{"bash"}, shell: true, fill: (*layer).networkTools},
		{name: registry + "nginx:1.27.0-2", cmd: []string{"nginx"}, shell: true, fill: (*layer).nginx},
		{
			name: registry + "nonewprivs:1.4", cmd: []string{"nnp"},
			fill: func(l *layer) {
				l.file(tar.Header{Name: "/usr/local/bin/nnp", Mode: 0o6755}, filepath.Join(programs, "nonewprivs"))
			},
		},
		{
			name:     registry + "sample-apiserver:1.29.2",
			programs: map[string]string{"/sample-apiserver": filepath.Join(programs, "sample-apiserver")}, entrypoint: []string{"/sample-apiserver"},
		},
	}
}

// bash becomes the shell. That of Debian's busybox drops variables whose names have a hyphen,
// and would run its own nc in place of OpenBSD's.
func (l *layer) bash() {
	l.withLibraries("/bin/bash")
	l.symlink("/bin/sh", "bash")
}

func (l *layer) networkTools() {
	l.bash()
	l.withLibraries("/usr/bin/curl", "/usr/bin/dig", "/usr/bin/getent", "/usr/bin/ip", "/usr/bin/nc", "/usr/bin/socat", "/usr/bin/ss")
	l.fromDebian("/etc/nsswitch.conf")
}

func (l *layer) nginx() {
	l.withLibraries("/usr/sbin/nginx")
	l.text("/etc/nginx/nginx.conf", "daemon off;\nuser nobody;\npid /tmp/nginx.pid;\nevents {}\nhttp { access_log off; server { listen 80; listen [::]:80; root /var/www; } }\n")
	l.text("/var/www/index.html", "nginx\n")
	l.add(tar.Header{Name: "/var/lib/nginx", Typeflag: tar.TypeDir, Mode: 0o755}, nil)
}
