package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"keelson.dev/keelson/internal/imagearchive"
	"keelson.dev/keelson/internal/imagename"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/outboundtest"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// company has a proxy, the public registries behind it, and a private registry. All are on loopback,
// and a name leads anywhere only through the proxy.
type company struct {
	t           *testing.T
	dir         string
	proxy       *outboundtest.Proxy
	httpProxy   string
	public      string
	private     *httptest.Server
	privateCA   string
	privateSent atomic.Int32
	published   map[string]v1.ImageIndex
}

var pusher = outbound.Login{User: "pusher", Password: `p@ss:"word`}

func (c *company) serve(handler http.Handler, names ...string) (server *httptest.Server, ca string) {
	server = httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if c.t.Cleanup(server.Close); len(names) == 0 {
		server.Start()
		return server, ""
	}
	identity, ca, err := outboundtest.Certify(names...)
	server.TLS = sure(identity, err)
	server.StartTLS()
	return server, ca
}

func newCompany(t *testing.T) *company {
	c := &company{t: t, dir: t.TempDir(), published: map[string]v1.ImageIndex{}}
	for _, variable := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, "")
	}
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, c.dir)
	}
	quiet := registry.Logger(log.New(io.Discard, "", 0))
	public, store := registry.New(quiet), registry.New(quiet)
	plain, _ := c.serve(public)
	internet, proxyCA := c.serve(public, "registry.k8s.io", "ghcr.io", "apps.example")
	c.public = plain.Listener.Addr().String()
	c.private, c.privateCA = c.serve(outboundtest.NewGuard(pusher, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			c.privateSent.Add(1)
		}
		store.ServeHTTP(w, r)
	})), "127.0.0.1")
	at := internet.Listener.Addr().String()
	c.proxy = &outboundtest.Proxy{
		Login: &outbound.Login{User: "me", Password: "p@ss"}, Routes: map[string]string{"registry.k8s.io:443": at, "ghcr.io:443": at, "apps.example:443": at},
	}
	proxy, _ := c.serve(c.proxy)
	c.httpProxy = fmt.Sprintf("httpProxy: {url: %q, ca: %q, credentials: {content: 'me:p@ss'}}\n", proxy.URL, proxyCA)
	for _, image := range strings.Fields(c.succeed("", "list")) {
		c.publish(image)
	}
	return c
}

// publish puts an image for two architectures into the public registries.
func (c *company) publish(image string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		build := sure(random.Image(2000, 2))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: build, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
	}
	sure(0, remote.WriteIndex(sure(name.ParseReference(imagename.In(c.public, image))), index))
	c.published[image] = index
	return index
}

func (c *company) mirror() string { return c.private.Listener.Addr().String() + "/k8s" }

func (c *company) images() string {
	return fmt.Sprintf("images: {registry: %q, ca: %q, credentials: {content: %q}}\n", c.mirror(), c.privateCA, pusher.Text())
}

func (c *company) write(file, content string) string {
	file = filepath.Join(c.dir, file)
	sure(0, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// run runs bootstrap images with a configuration that has these lines.
func (c *company) run(lines string, args ...string) (string, error) {
	var out bytes.Buffer
	root := Command()
	root.SetArgs(append(append([]string{"images"}, args...), "--config", "-"))
	root.SetIn(strings.NewReader("apiVersion: keelson.dev/v1\nkind: Cluster\n" + lines))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	err := root.ExecuteContext(c.t.Context())
	return out.String(), err
}

func (c *company) succeed(lines string, args ...string) string {
	c.t.Helper()
	out, err := c.run(lines, args...)
	if err != nil {
		c.t.Fatalf("images %q: %v", args, err)
	}
	return out
}

func (c *company) fail(want, lines string, args ...string) {
	c.t.Helper()
	_ = c.failure(want, lines, args...)
}

func (c *company) failure(want, lines string, args ...string) error {
	c.t.Helper()
	_, err := c.run(lines, args...)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "p@ss") {
		c.t.Errorf("images %q: got %v, want %q", args, err, want)
	}
	return err
}

// pull reads an image back with the library, which checks every digest.
func (c *company) pull(image string) v1.ImageIndex {
	c.t.Helper()
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	sure(0, outbound.Trust(transport, c.privateCA))
	index, err := remote.Index(sure(name.ParseReference(image)), remote.WithTransport(transport), remote.WithAuth(&authn.Basic{Username: pusher.User, Password: pusher.Password}))
	if err == nil {
		for _, build := range sure(index.IndexManifest()).Manifests {
			err = errors.Join(err, validate.Image(sure(index.Image(build.Digest))))
		}
	}
	if err != nil {
		c.t.Fatalf("%s: %v", image, err)
	}
	return index
}

func TestImagesListHasEveryContainer(t *testing.T) {
	c := &company{t: t, dir: t.TempDir()}
	addon := c.write("job.yaml", `{apiVersion: batch/v1, kind: CronJob, metadata: {name: j}, spec: {jobTemplate: {spec: {template: {spec: {
  initContainers: [{name: a, image: busybox}], containers: [{name: b, image: "localhost/mine:1"}, {name: c, image: "docker.io/library/busybox:latest"}]}}}}}}`)
	lines := fmt.Sprintf(`kubernetesVersion: 1.36.3
images: {registry: m.example/k8s}
network: {provider: none}
components: {etcd: {image: "own.example/etcd:3.7.1"}}
addons: {manifests: [%q]}`, addon)
	const want = "docker.io/library/busybox:latest %[1]s/coredns/coredns:v1.14.2 %[1]s/kube-apiserver:v1.36.3 %[1]s/kube-controller-manager:v1.36.3 " +
		"%[1]s/kube-proxy:v1.36.3 %[1]s/kube-scheduler:v1.36.3 %[1]s/pause:3.10.2 own.example/etcd:3.7.1"
	for registry, flag := range map[string]string{"m.example/k8s": "--upstream=false", "registry.k8s.io": "--upstream"} {
		if got := strings.Join(strings.Fields(c.succeed(lines, "list", flag)), " "); got != fmt.Sprintf(want, registry) {
			t.Errorf("with %s:\n%s", flag, got)
		}
	}
}

func TestImagesGoThroughTheProxyToThePrivateRegistry(t *testing.T) {
	c := newCompany(t)
	if c.succeed(c.images()+c.httpProxy, "push", c.mirror(), "--dry-run"); c.privateSent.Load() > 0 {
		t.Error("a dry run pushed")
	}
	c.succeed(c.images()+c.httpProxy, "push", c.mirror())
	listed, upstream := strings.Fields(c.succeed(c.images(), "list")), strings.Fields(c.succeed(c.images(), "list", "--upstream"))
	for i, image := range listed {
		if sure(c.pull(image).Digest()) != sure(c.published[upstream[i]].Digest()) {
			t.Errorf("%s is not %s", image, upstream[i])
		}
	}
	sent := c.privateSent.Load()
	if c.succeed(c.images()+c.httpProxy, "push", c.mirror()); len(listed) != len(c.published) || sent == 0 || c.privateSent.Load() != sent {
		t.Errorf("%d images took %d uploads, and %d with a second push", len(listed), sent, c.privateSent.Load())
	}
	if asked := c.proxy.Asked(); !slices.Equal(asked, []string{"ghcr.io:443", "registry.k8s.io:443"}) {
		t.Errorf("the proxy was asked for %q", asked)
	}
}

func TestImagesCrossAGapInAFile(t *testing.T) {
	c := newCompany(t)
	pinned := "apps.example/app:1@" + sure(c.publish("apps.example/app:1").Digest()).String()
	file, again := filepath.Join(c.dir, "images.tar"), filepath.Join(c.dir, "again.tar")
	var saved savedImages
	sure(0, json.Unmarshal([]byte(c.succeed(c.images()+c.httpProxy, "save", file, "--arch", "arm64", "--image", pinned, "-o", "json")), &saved))
	c.succeed(c.images(), "save", again, "--arch", "arm64", "--image", pinned, "--from", "http://"+c.public)
	if data := sure(os.ReadFile(file)); !bytes.Equal(data, sure(os.ReadFile(again))) || saved.Size != int64(len(data)) || len(saved.Images) != len(c.published) {
		t.Errorf("the same images gave other bytes, or the report is wrong: %+v", saved)
	}

	// What a node would import holds one build, under the name that the cluster asks for.
	archive := sure(imagearchive.Open(file))
	defer archive.Close()
	for _, entry := range archive.Entries {
		upstream, _, isPinned := strings.Cut(entry.Upstream, "@")
		index, single := c.published[upstream], sure(entry.Single(entry.Name, "arm64"))
		var stream bytes.Buffer
		sure(0, single.WriteArchive(&stream))
		imported := sure(imagearchive.Open(c.write("single.tar", stream.String())))
		want := sure(index.IndexManifest()).Manifests[1].Digest
		if got := imported.Entries; len(got) != 1 || got[0].Root.Digest != want || single.ID() != sure(sure(index.Image(want)).ConfigName()).String() ||
			strings.HasPrefix(got[0].Name, c.mirror()) == isPinned {
			t.Errorf("%s would be imported as %+v", entry.Name, got)
		}
		sure(0, imported.Close())
		if _, err := entry.Single(entry.Name, "amd64"); errors.Is(err, imagearchive.ErrArchitecture) == isPinned {
			t.Errorf("%s for amd64: %v", entry.Name, err)
		}
	}

	// The far side has no configuration and no proxy.
	c.succeed("", "push", c.mirror(), "--archive", file, "--credentials", c.write("login", pusher.Text()+"\n"), "--ca", c.write("ca.crt", c.privateCA))
	for _, image := range strings.Fields(c.succeed(c.images(), "list")) {
		if builds := sure(c.pull(image).IndexManifest()).Manifests; len(builds) != 1 || builds[0].Platform.Architecture != "arm64" {
			t.Errorf("%s has %+v", image, builds)
		}
	}
	if got := sure(c.pull(c.mirror() + "/app:1").Digest()); !strings.HasSuffix(pinned, got.String()) {
		t.Errorf("%s became %s", pinned, got)
	}
}

func TestImagesFailuresNameTheirCause(t *testing.T) {
	c := newCompany(t)
	file, local := filepath.Join(c.dir, "images.tar"), "http://"+c.public
	if err := c.failure("absent:1", c.httpProxy, "save", file, "--image", "apps.example/absent:1,apps.example/absent:2"); strings.Count(fmt.Sprint(err), "cannot fetch") != 2 {
		t.Errorf("not every missing image is named: %v", err)
	}
	c.fail("has no build for s390x, only for amd64, arm64", "", "save", file, "--from", local, "--arch", "s390x")
	c.fail("httpProxy.credentials", strings.Replace(c.httpProxy, "me:p@ss", "me:wrong", 1), "save", file)
	c.fail("plain HTTP is used only", "", "save", file, "--from", c.public)
	if left := sure(filepath.Glob(filepath.Join(c.dir, "*images*"))); len(left) > 0 {
		t.Errorf("failures left %q", left)
	}
	c.succeed("", "save", file, "--from", local)
	c.fail("replaces no file", "", "save", file, "--from", local)

	ca := c.write("ca.crt", c.privateCA)
	c.fail("--ca, images.ca", "", "push", c.mirror(), "--archive", file)
	c.fail("--credentials or images.credentials", "", "push", c.mirror(), "--archive", file, "--ca", ca)
	whole := sure(os.ReadFile(file))
	c.fail("cut short", c.images(), "push", c.mirror(), "--archive", c.write("half.tar", string(whole[:len(whole)/2])))
	c.fail("gunzip", c.images(), "push", c.mirror(), "--archive", c.write("packed", "\x1f\x8b\x08"))
	// The first blob follows the layout's file, and its own header.
	whole[3*512+100] ^= 1
	c.fail("is damaged", c.images(), "push", c.mirror(), "--archive", c.write("damaged.tar", string(whole)))

	c.write("config.json", fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, c.private.Listener.Addr(), pusher.User, pusher.Password))
	c.succeed("", "push", c.mirror(), "--archive", file, "--ca", ca)

	for want, args := range map[string][]string{
		"needs a dot or a port": {"push", "mirror", "--archive", file},
		"no user or password":   {"push", "me:p@ss@" + c.mirror(), "--archive", file},
		"cannot be read":        {"push", c.mirror(), "--archive", file, "--credentials", "me:p@ss"},
		"no certificate":        {"push", c.mirror(), "--archive", file, "--ca", c.write("notes", "text")},
		"want some of amd64":    {"save", file, "--from", local, "--arch", "x86_64"},
		"is not an image":       {"list", "--image", "Not An Image"},
		"name of a file":        {"save", "-", "--from", local},
	} {
		if err := c.failure(want, "", args...); !errors.As(err, &usageError{}) {
			t.Errorf("images %q is not wrong usage", args)
		}
	}
}
