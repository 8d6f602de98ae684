package render

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/flock"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// Options are render's inputs besides the configuration.
type Options struct {
	// CACertificatePath and CAPrivateKeyPath name the user's own cluster CA. The certificate's file may hold its chain.
	CACertificatePath, CAPrivateKeyPath string
	// Now is the present when zero.
	Now time.Time
}

// Result says what a render did. File names are relative to Dir.
type Result struct {
	Dir               string `json:"assetDir"`
	Name              string `json:"name"`
	KubernetesVersion string `json:"kubernetesVersion"`
	Server            string `json:"server"`
	CAFingerprint     string `json:"caFingerprint"`
	// Written lists the files that are new or changed, and NewKeys the keys among them that render made.
	Written  []string        `json:"written"`
	NewKeys  []string        `json:"newKeys"`
	Removed  []string        `json:"removed"`
	Warnings config.Problems `json:"warnings"`
}

// Write renders into dir. It makes the keys that are missing and never replaces one. A refusal writes nothing.
// When the configuration or an option is at fault, the error is config.Problems.
func Write(dir string, cfg *config.Cluster, options Options) (Result, error) {
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	if absent(dir) {
		// The lock needs the directory, and a refusal must not leave one behind.
		// If another render has made it meanwhile, this trial saw half its work and says nothing.
		if _, err := makePlan(dir, cfg, options); err != nil && absent(dir) {
			return Result{}, err
		}
		if err := durable.MkdirAll(dir, 0o755); err != nil {
			return Result{}, err
		}
	}
	lock, err := lockDir(dir)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	p, err := makePlan(dir, cfg, options)
	if err != nil {
		return Result{}, err
	}
	return p.result, p.carryOut()
}

func absent(dir string) bool {
	_, err := os.Stat(dir)
	return errors.Is(err, fs.ErrNotExist)
}

// lockDir keeps two renders from mixing their keys. Closing the file releases it.
func lockDir(dir string) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	// Some network file systems cannot lock a directory, and that is no reason to refuse them.
	_ = flock.Take(file)
	return file, nil
}

func makePlan(dir string, cfg *config.Cluster, options Options) (*plan, error) {
	files, err := publicFiles(cfg)
	if err != nil {
		return nil, err
	}
	old, err := readIndex(dir)
	if err != nil {
		return nil, err
	}
	server := cmp.Or(cfg.Server(), old.Server, defaultServer)
	keys := &keyring{dir: dir, now: options.Now, rendered: old.Format != 0 && !old.Unfinished}
	ca, err := keys.credentials(cfg, options, server)
	if err != nil {
		return nil, err
	}
	p := &plan{dir: dir, old: old, files: append(keys.files, files...), result: Result{
		Dir: dir, Name: cfg.Name, KubernetesVersion: cfg.KubernetesVersion, Server: server, CAFingerprint: pki.Fingerprint(ca.Cert),
		Written: []string{}, Removed: []string{}, NewKeys: append([]string{}, keys.made...),
		Warnings: append(config.Problems{}, slices.Concat(cfg.Warnings, expiryWarning(ca, options.Now), manualDNSWarning(cfg))...),
	}}
	return p, p.compare()
}
