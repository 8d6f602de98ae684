package courier

import (
	"context"
	"fmt"
	"os"
	"path"

	"keelson.dev/keelson/internal/collect"
	"keelson.dev/keelson/internal/cri"
	"keelson.dev/keelson/internal/filesum"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodeimage"
	"keelson.dev/keelson/internal/version"
)

// arrivals holds the programs until they are installed.
const arrivals = layout.Lib + "/delivery"

// The scripts take a file and its SHA-256. No file is run, or given its name, before it has been checked.
const (
	checkScript = `if echo "$2  $1" | sha256sum -c >/dev/null 2>&1; then echo yes; else echo no; fi`
	// installedScript also takes the runtime's socket and the image. It first keeps what it may find from the collector.
	installedScript = `mkdir -p ` + collect.Dir + `; touch ` + collect.HoldFile + `
if ctr --address "$3" --namespace k8s.io images list --quiet "name==$4" | read -r _; then ` + checkScript + `; else echo no; fi`
	receiveScript = `umask 077; mkdir -p "${1%/*}"; trap 'rm -f "$1.part"' EXIT
cat >"$1.part"; echo "$2  $1.part" | sha256sum -c >&2; chmod 700 "$1.part"; mv -f "$1.part" "$1"; echo done`
)

// Pull has a node fetch the images that it lacks, and sync them. The address's image must be of this build.
func (c Courier) Pull(ctx context.Context, to Address, images []string) error {
	return c.visit(ctx, to, func(v visit) error {
		_, err := v.run(ctx, nil, append([]string{nodeimage.BinDir + "/checkpointer", "stock", "--host-root=" + hostRoot}, images...)...)
		return err
	})
}

// Parcel is this build's programs for one architecture.
type Parcel struct {
	programs nodeimage.Programs
	sums     map[string]string
}

// Pack reads the programs once, for their checksums.
func Pack(programs nodeimage.Programs) (Parcel, error) {
	parcel := Parcel{programs, map[string]string{}}
	for _, name := range programs.All() {
		sum, err := filesum.SHA256(programs.Path(name))
		if err != nil {
			return Parcel{}, err
		}
		parcel.sums[name] = sum
	}
	return parcel, nil
}

// Deliver gives a node this build's image and baton, and has it pull some more images. The delivered checkpointer does
// that work, so the node's own build takes no part. It sends only what an earlier delivery has not.
func (c Courier) Deliver(ctx context.Context, to Address, parcel Parcel, images []string) error {
	return c.visit(ctx, to, func(v visit) error {
		baton := path.Join(layout.BatonDir(version.Version), "baton")
		installed, err := v.script(ctx, nil, installedScript, baton, parcel.sums["baton"], cri.Socket(layout.RuntimeEndpoint), version.Image())
		if err != nil || installed == "yes" {
			return err
		}
		for _, name := range parcel.programs.All() {
			if err := v.send(ctx, parcel.programs.Path(name), path.Join(arrivals, name), parcel.sums[name]); err != nil {
				return fmt.Errorf("send %s: %w", name, err)
			}
		}
		install := append([]string{path.Join(arrivals, "checkpointer"), "stock", "--programs=" + arrivals, "--build=" + version.Version}, images...)
		_, err = v.run(ctx, nil, inHost(install...)...)
		return err
	})
}

func (v visit) send(ctx context.Context, from, to, sum string) error {
	if whole, err := v.script(ctx, nil, checkScript, to, sum); err != nil || whole == "yes" {
		return err
	}
	file, err := os.Open(from)
	if err != nil {
		return verdict{err}
	}
	defer file.Close()
	_, err = v.script(ctx, file, receiveScript, to, sum)
	return err
}
