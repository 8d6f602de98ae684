//go:build linux

package upstream

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	passwd = "root:x:0:0:root:/root:/sbin/nologin\nnobody:x:65534:65534:nobody:/nonexistent:/sbin/nologin\nnonroot:x:65532:65532:nonroot:/home/nonroot:/sbin/nologin\n"
	group  = "root:x:0:\nnobody:x:65534:\nnonroot:x:65532:\n"

	// netBindService is cap_net_bind_service=+ep as a version 2 security.capability attribute.
	netBindService = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
)

// layer writes a tar archive, and remembers its first error.
type layer struct {
	tar    *tar.Writer
	debian string
	seen   map[string]bool
	err    error
}

func writeLayer(w io.Writer, debian string, img image) error {
	l := &layer{tar: tar.NewWriter(w), debian: debian, seen: map[string]bool{"/": true}}
	l.add(tar.Header{Name: "/tmp", Typeflag: tar.TypeDir, Mode: 0o1777}, nil)
	if img.fill != nil {
		img.fill(l)
	}
	l.text("/etc/passwd", passwd)
	l.text("/etc/group", group)
	l.fromDebian("/etc/ssl/certs/ca-certificates.crt")
	var attributes map[string]string
	if img.bindsLowPorts {
		attributes = map[string]string{"SCHILY.xattr.security.capability": netBindService}
	}
	for _, name := range slices.Sorted(maps.Keys(img.programs)) {
		l.file(tar.Header{Name: name, Mode: 0o755, PAXRecords: attributes}, img.programs[name])
	}
	if img.netfilter {
		l.netfilter()
	}
	if img.shell {
		l.busybox()
	}
	if l.err != nil {
		return l.err
	}
	return l.tar.Close()
}

func (l *layer) netfilter() {
	programs := []string{"/usr/sbin/nft", "/usr/sbin/conntrack", "/usr/sbin/xtables-nft-multi"}
	programs = append(programs, strings.Fields(l.inDebian("sh", "-c", "echo /usr/lib/*/xtables/*.so"))...)
	l.withLibraries(programs...)
	l.fromDebian("/etc/protocols", "/etc/services")
	for _, name := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			l.symlink("/usr/sbin/"+name+suffix, "xtables-nft-multi")
		}
	}
}

func (l *layer) withLibraries(programs ...string) {
	l.fromDebian(programs...)
	for _, word := range strings.Fields(l.inDebian(append([]string{"ldd"}, programs...)...)) {
		if path.IsAbs(word) && !strings.HasSuffix(word, ":") {
			l.fromDebian(word)
		}
	}
}

func (l *layer) busybox() {
	l.fromDebian("/bin/busybox")
	for _, applet := range strings.Fields(l.inDebian("busybox", "--list")) {
		l.symlink("/bin/"+applet, "busybox")
	}
}

// inDebian returns the output of a command run in Debian's root.
func (l *layer) inDebian(args ...string) string {
	if l.err != nil {
		return ""
	}
	cmd := exec.Command("/usr/bin/env", args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/sbin:/usr/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: l.debian}
	out, err := cmd.Output()
	if err != nil {
		l.err = fmt.Errorf("%s in %s: %w", args[0], l.debian, err)
	}
	return string(out)
}

// fromDebian copies files, following links as they would be followed inside Debian's root.
func (l *layer) fromDebian(names ...string) {
	for _, name := range names {
		if !l.seen[name] {
			l.file(tar.Header{Name: name, Mode: 0o755}, filepath.Join(l.debian, strings.TrimSpace(l.inDebian("realpath", name))))
		}
	}
}

func (l *layer) file(header tar.Header, source string) {
	if l.err != nil {
		return
	}
	var data []byte
	data, l.err = os.ReadFile(source)
	l.add(header, data)
}

func (l *layer) text(name, content string) {
	l.add(tar.Header{Name: name, Mode: 0o644}, []byte(content))
}

func (l *layer) symlink(name, target string) {
	l.add(tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}, nil)
}

// add writes an entry after its parents. The first entry of a name wins.
func (l *layer) add(header tar.Header, data []byte) {
	if l.seen[header.Name] {
		return
	}
	l.seen[header.Name] = true
	l.add(tar.Header{Name: path.Dir(header.Name), Typeflag: tar.TypeDir, Mode: 0o755}, nil)
	header.Name, header.Size = strings.TrimPrefix(header.Name, "/"), int64(len(data))
	if l.err == nil {
		l.err = l.tar.WriteHeader(&header)
	}
	if l.err == nil {
		_, l.err = l.tar.Write(data)
	}
}
