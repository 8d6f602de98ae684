package up

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/converge"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/progress"
)

const (
	nodeValues      = layout.State + "/node.json"
	verdicts        = layout.State + "/verdicts"
	recoveryJournal = layout.Lib + "/recovery/journal.json"
)

// probeScript needs nothing of Keelson on the host, and changes nothing. Its second argument asks about the kubelet.
const probeScript = `root=$1; echo
say() { echo "keelson-fact $1 ${2:--} $3"; }
sum() { if [ -f "$2" ]; then say sum "$1" "$(sha256sum <"$2" | cut -c1-64)"; fi; }
say uname system "$(uname -s)"; say uname machine "$(uname -m)"; say uname host "$(uname -n)"
say boot id "$(cat /proc/sys/kernel/random/boot_id)"
for file in "$root"` + nodeValues + `* "$root"` + verdicts + `/*.json* "$root"` + recoveryJournal + `; do
	if [ -f "$file" ]; then say file "$file" "$(base64 <"$file" | tr -d '\n')"; fi
done
for file in "$root"` + layout.NodeKey + ` "$root"` + layout.Manifests + `/* "$root"` + staging + `; do
	if [ -e "$file" ]; then say has "$file" yes; fi
done
for dir in ` + prefix + `/bin ` + prefix + `/lib/keelson /usr/bin /usr/lib/keelson ` + staging + `; do
	for name in bootstrap baton checkpointer controller proxy; do sum "$root$dir/$name" "$root$dir/$name"; done
done
file="$root"` + prefix + `/bin/bootstrap
if [ -e "$file" ] && ! grep -q keelson.dev/keelson "$file"; then say foreign bootstrap yes; fi
if [ -n "$2" ]; then
	file=$(systemctl show -p ExecStart --value kubelet | sed -n 's/^{ path=\([^ ]*\/kubelet\) .*/\1/p' | tail -n 1)
	sum kubelet "${file:-$(command -v kubelet)}"
	sum running "/proc/$(systemctl show -p MainPID --value kubelet)/exe"
	sum "$root"` + staging + `/kubelet "$root"` + staging + `/kubelet
fi
say clock now "$(date +%s)"`

// facts are the script's answers.
type facts struct {
	system, machine, hostname, bootID, clock string
	// foreign says that another program has bootstrap's place.
	foreign bool
	// files holds their content in base64, by path.
	files map[string]string
	// sums holds SHA-256s by path, and the kubelet's file's and process's under "kubelet" and "running".
	sums map[string]string
	has  map[string]bool
}

func parseFacts(output string) facts {
	f := facts{files: map[string]string{}, sums: map[string]string{}, has: map[string]bool{}}
	for line := range strings.Lines(output) {
		words := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(words) < 4 || words[0] != "keelson-fact" {
			continue
		}
		switch kind, subject, value := words[1], words[2], words[3]; {
		case kind == "uname" && subject == "system":
			f.system = value
		case kind == "uname" && subject == "machine":
			f.machine = value
		case kind == "uname" && subject == "host":
			f.hostname = value
		case kind == "boot":
			f.bootID = value
		case kind == "clock":
			f.clock = value
		case kind == "foreign":
			f.foreign = true
		case kind == "file":
			f.files[subject] = value
		case kind == "sum":
			f.sums[subject] = value
		case kind == "has":
			f.has[subject] = true
		}
	}
	return f
}

func (r *Run) probe(ctx context.Context) error {
	r.Board.Printf("Look at the hosts")
	return r.onHosts(ctx, r.hosts, func(ctx context.Context, h *host, line *progress.Line) error {
		if err := h.probe(ctx, r.Supplies); err != nil {
			return err
		}
		state := "blank"
		if claim := h.machine.Claim; claim != nil {
			state = fmt.Sprintf("node %s at %s", claim.Name, claim.Address)
		}
		line.Conclude(h.machine.Architecture + ", " + state)
		return nil
	})
}

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}

func (h *host) probe(ctx context.Context, supplies Supplies) error {
	askKubelet := ""
	if len(supplies.kubelets) > 0 {
		askKubelet = "kubelet"
	}
	output, err := h.conn.Output(ctx, probeScript, h.root, askKubelet)
	if err != nil {
		return err
	}
	f := parseFacts(output)
	now, err := strconv.ParseInt(f.clock, 10, 64)
	switch {
	case err != nil:
		return errors.New("its shell did not run the script that it was given; the login needs sh, bash or zsh, and no forced command")
	case f.system != "Linux":
		return fmt.Errorf("it runs %s, and a node needs Linux", f.system)
	}
	m := &converge.Machine{
		BootID: f.bootID, Hostname: f.hostname, Architecture: cmp.Or(architectures[f.machine], f.machine),
		Clock: time.Until(time.Unix(now, 0)), HasKey: f.has[h.root+layout.NodeKey],
	}
	h.sums, h.littered = f.sums, f.has[h.root+staging]
	var claimErr, programsErr, kubeletErr error
	m.Claim, claimErr = f.claim(h.root)
	m.Programs, programsErr = h.findPrograms(supplies.keelson[m.Architecture], f.foreign)
	m.Kubelet, kubeletErr = h.compareKubelet(supplies, m)
	if err := errors.Join(claimErr, programsErr, kubeletErr); err != nil {
		return err
	}
	h.machine = m
	return nil
}

// stateIn reads a file of package nodestate, or its spare. With neither, found is false.
func stateIn[T any](f facts, name string) (value T, found bool, err error) {
	for _, name := range []string{name, name + ".spare"} {
		text, exists := f.files[name]
		if !exists {
			continue
		}
		var file struct {
			Version int
			Data    T
		}
		data, _ := base64.StdEncoding.DecodeString(text)
		if json.Unmarshal(data, &file) == nil && file.Version == 1 {
			return file.Data, true, nil
		}
		err = cmp.Or(err, fmt.Errorf("%s is damaged, or of a later Keelson\n  on that host, run: bootstrap status --local", name))
	}
	return value, false, err
}

func (f facts) claim(root string) (*converge.Claim, error) {
	node, found, err := stateIn[nodestate.Node](f, root+nodeValues)
	if !found {
		return nil, err
	}
	journal, recovered, _ := stateIn[struct{ Done bool }](f, root+recoveryJournal)
	claim := &converge.Claim{
		Cluster: node.Cluster, Name: node.Name, Address: node.Address, Server: node.IsServer(), Joined: true, Recovering: recovered && !journal.Done,
	}
	for _, name := range component.BootPath() {
		ledger, _, _ := stateIn[baton.Ledger](f, path.Join(root+verdicts, string(name)+".json"))
		unproven := ledger.Proven == "" && name != component.Events && node.Runs(name)
		temporary := f.has[path.Join(root+layout.Manifests, component.Namespace+"_"+checkpoint.TemporaryName(name)+".yaml")]
		// Only the node that start made lists no components.
		claim.Starting = claim.Starting || len(node.Components) == 0 && (unproven || temporary)
		claim.Joined = claim.Joined && !(unproven && slices.Contains(nodestate.WorkerComponents(), name))
	}
	return claim, nil
}

// findPrograms also accepts the programs where a package or a person has put them.
func (h *host) findPrograms(ours []program, foreign bool) (converge.Programs, error) {
	if len(ours) == 0 {
		return converge.Unavailable, nil
	}
	for _, at := range []struct{ bin, lib string }{
		{prefix + "/bin", prefix + "/lib/keelson"}, {prefix + "/bin", prefix + "/bin"}, {"/usr/bin", "/usr/lib/keelson"}, {"/usr/bin", "/usr/bin"},
	} {
		whole := true
		for _, p := range ours {
			sum, err := p.sum()
			if err != nil {
				return converge.Unavailable, err
			}
			dir := at.lib
			if p.name == "bootstrap" {
				dir = at.bin
			}
			whole = whole && h.sums[path.Join(h.root+dir, p.name)] == sum
		}
		if whole {
			h.bootstrap = path.Join(h.root+at.bin, "bootstrap")
			return converge.Installed, nil
		}
	}
	if foreign {
		return converge.Obstructed, nil
	}
	return converge.Lacking, nil
}

// compareKubelet goes by the process too on a node, where the file may have been replaced with no restart.
func (h *host) compareKubelet(supplies Supplies, m *converge.Machine) (converge.Kubelet, error) {
	ours, fits := supplies.kubelets[m.Architecture]
	if len(supplies.kubelets) == 0 {
		return converge.NoneGiven, nil
	} else if !fits {
		return converge.NoneFits, nil
	}
	sum, err := ours.sum()
	if h.sums["kubelet"] == sum && (m.Claim == nil || cmp.Or(h.sums["running"], sum) == sum) {
		return converge.Same, err
	}
	return converge.Differs, err
}
