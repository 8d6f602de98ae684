//go:build linux

package token

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakeBootstrap notes how it is called, and joins at the given try.
func fakeBootstrap(goodTry int, help string) string {
	return fmt.Sprintf(`#!/bin/sh
case $1$2 in version) exit ;; join--help) echo %s; exit ;; esac
read -r input
printf '%%s|' "$@" "$input" >>calls
[ -L cloud/scripts/per-boot/keelson-join ] || exit 2
n=0; [ -f n ] && read -r n <n; echo $((n+1)) >n; [ $((n+1)) = %d ]
`, help, goodTry)
}

// machine runs user data's script in a directory, with only the programs that it is given.
type machine struct {
	t   *testing.T
	dir string
}

var awkward = Invitation{Token: "it's $HOME `id`", Entry: Entry{Node: "007"}, Addresses: []string{"[2001:db8::1]:6443"}}

func newMachine(t *testing.T, programs ...string) machine {
	m := machine{t, must(filepath.EvalSymlinks(t.TempDir()))}
	m.write("path/sleep", "#!/bin/sh\n")
	for _, name := range append(programs, strings.Fields("chmod env find gzip ln mkdir mktemp mv readlink rm sha256sum sync tar uname")...) {
		found, err := exec.LookPath(name)
		if err != nil {
			t.Skip(err)
		}
		must(0, os.Symlink(found, filepath.Join(m.dir, "path", name)))
	}
	return m
}

func (m machine) write(name, content string) {
	name = filepath.Join(m.dir, name)
	must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	must(0, os.WriteFile(name, []byte(content), 0o700))
}

func (m machine) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(m.dir, name))
	return string(data)
}

func (m machine) boot(from Download) (string, error) {
	var data struct {
		Files  []struct{ Path, Permissions, Content string } `json:"write_files"`
		Runcmd [][]string
	}
	text := must(awkward.CloudInit(from))
	must(0, yaml.UnmarshalStrict([]byte(text), &data))
	if file := data.Files[0]; file.Permissions != "0700" || file.Path != data.Runcmd[0][0] || len(text) > 8<<10 {
		m.t.Fatalf("want a private script that is run, in half of EC2's 16 KiB:\n%s", text)
	}
	m.write("cloud/keelson-join", data.Files[0].Content)
	run := exec.CommandContext(m.t.Context(), "/bin/sh", "cloud/keelson-join")
	run.Dir, run.Env = m.dir, []string{"PATH=" + m.dir + "/path", "HOME=" + m.dir, "KEELSON_PREFIX=" + m.dir + "/local", "CURL_CA_BUNDLE=" + m.dir + "/ca.pem"}
	output, err := run.CombinedOutput()
	left := append(must(filepath.Glob(m.dir+"/cloud/scripts/per-boot/*")), must(filepath.Glob(m.dir+"/local/lib/keelson/.*"))...)
	if stays := m.read("cloud/keelson-join") != ""; len(left) > 0 || stays != (err != nil) || strings.Contains(string(output), "$HOME") {
		m.t.Errorf("it left %v, and the script: %t, after %v:\n%s", left, stays, err, output)
	}
	return string(output), err
}

// serve has a file at one path, from the third request on.
func (m machine) serve(path, content string) string {
	var asked atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) < 3 || r.URL.Path != path {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte(content))
	}))
	m.t.Cleanup(server.Close)
	m.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server.URL
}

func expecting(address, endpoint, content string) Download {
	return must(must(ParseDownload(address, endpoint)).Expecting(fmt.Sprintf("%X", sha256.Sum256([]byte(content)))))
}

// tarball makes the files executable that begin with #!.
func tarball(files map[string]string) string {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	for name, content := range files {
		mode := map[bool]int64{true: 0o755, false: 0o644}[strings.HasPrefix(content, "#!")]
		must(0, writer.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}))
		must(writer.Write([]byte(content)))
	}
	must(0, writer.Close())
	must(0, zipper.Close())
	return archive.String()
}

const oneJoin = "join|[2001:db8::1]:6443|--token-file|-|--node-name|007|it's $HOME `id`|"

func TestCloudInitRetriesWithinBounds(t *testing.T) {
	for goodTry, tries := range map[int]int{1: 1, 3: 3, 100: 8} {
		m := newMachine(t, "curl")
		program := fakeBootstrap(goodTry, "--token-file")
		if output, err := m.boot(expecting(m.serve("/bootstrap", program)+"/bootstrap", "", program)); m.read("calls") != strings.Repeat(oneJoin, tries) || (err == nil) != (goodTry == tries) {
			t.Errorf("if try %d succeeds: %q, %v\n%s", goodTry, m.read("calls"), err, output)
		}
	}
}

func TestCloudInitSuitsAnOlderBootstrap(t *testing.T) {
	m := newMachine(t, "curl")
	program := fakeBootstrap(1, "--token")
	if output, err := m.boot(expecting(m.serve("/bootstrap", program)+"/bootstrap", "", program)); err != nil || m.read("calls") != strings.Join(awkward.Command()[1:], "|")+"||" {
		t.Errorf("%q, %v\n%s", m.read("calls"), err, output)
	}
}

func TestCloudInitInstallsOnlyWhatWasExpected(t *testing.T) {
	program := fakeBootstrap(1, "--token-file")
	for name, c := range map[string]struct{ served, expected, failure, proxy string }{
		"a program":       {served: program},
		"a flat archive":  {served: tarball(map[string]string{"bootstrap": program, "proxy": "#!flat"}), proxy: "#!flat"},
		"a release":       {served: tarball(map[string]string{"k 1/bin/bootstrap": program, "k 1/lib/keelson/proxy": "#!lib", "k 1/completions/bootstrap": "text"}), proxy: "#!lib"},
		"another file":    {served: program + "# changed\n", expected: program, failure: "nothing was installed"},
		"no program":      {served: tarball(map[string]string{"proxy": "#!"}), failure: "exactly one"},
		"two programs":    {served: tarball(map[string]string{"a/bootstrap": program, "b/bootstrap": program}), failure: "exactly one"},
		"another machine": {served: "\x7fELF\x00", failure: "does not run on this"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "curl")
			if c.expected == "" {
				c.expected = c.served
			}
			output, err := m.boot(expecting(m.serve("/$(id)/{a,b}'", c.served)+"/$(id)/{a,b}'?signature=hush&x=[1]", "", c.expected))
			installed, calls := program, oneJoin
			if c.failure != "" {
				installed, calls = "", ""
			}
			if (err != nil) != (c.failure != "") || !strings.Contains(output, c.failure) || strings.Contains(output, "hush") ||
				m.read("local/bin/bootstrap") != installed || m.read("calls") != calls || m.read("local/lib/keelson/proxy") != c.proxy {
				t.Errorf("calls %q, %v\n%s", m.read("calls"), err, output)
			}
		})
	}
}

func TestCloudInitPrefersTheCloudsCommand(t *testing.T) {
	const key, endpoint = "bucket/v1+2/it's $(id) *", "https://objects.example"
	program := fakeBootstrap(1, "--token-file")
	for _, c := range []struct{ command, scheme, endpoint, want string }{
		{"aws", "s3://", "", "|s3|cp|--only-show-errors|"},
		{"aws", "s3://", endpoint, "|s3|cp|--only-show-errors|--endpoint-url|" + endpoint + "|"},
		{"gcloud", "gs://", "", "|storage|cp|--quiet|"},
		{"gcloud", "gs://", endpoint, endpoint + "/storage/v1/|storage|cp|--quiet|"},
		{"gsutil", "gs://", "", "|-q|cp|"},
	} {
		m := newMachine(t, "cp")
		m.write("object", program)
		m.write("path/"+c.command, "#!/bin/sh\nprintf '%s|' \"$CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE\" \"$@\" >asked; for last; do :; done; cp object \"$last\"")
		if output, err := m.boot(expecting(c.scheme+key, c.endpoint, program)); err != nil || !strings.HasPrefix(m.read("asked"), c.want+c.scheme+key+"|") {
			t.Errorf("%+v: asked %q, %v\n%s", c, m.read("asked"), err, output)
		}
	}
	for _, scheme := range []string{"s3://", "gs://"} {
		m := newMachine(t, "curl")
		m.write("path/aws", "#!/bin/sh\nexit 2")
		if output, err := m.boot(expecting(scheme+key, m.serve("/"+key, program), program)); err != nil {
			t.Errorf("a public object at %s: %v\n%s", scheme, err, output)
		}
	}
}
