package config

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// addonPrefix keeps the user's manifests apart from Keelson's in one directory.
const addonPrefix = "addon-"

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func (p *parser) loadAddons() {
	seen := map[string]bool{}
	for i, name := range p.Addons.Manifests {
		field := item("addons.manifests", i)
		if name == "" {
			p.fail(field, "", "needs a value")
			continue
		}
		files, err := manifestFiles(p.Path(name))
		if err != nil {
			p.fail(field, name, "%s", reason(err))
		} else if len(files) == 0 {
			p.warn(field, name, "has no .yaml, .yml or .json file")
		}
		for _, file := range files {
			if !seen[file] {
				seen[file] = true
				p.loadAddon(field, file)
			}
		}
	}
}

// manifestFiles returns root if it is a file, or else the manifests under it, in order.
func manifestFiles(root string) ([]string, error) {
	if info, err := os.Stat(root); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return []string{root}, nil
	}
	var files []string
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && isManifestName(name):
			files = append(files, filepath.Join(root, name))
		}
		return nil
	})
	return files, err
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func (p *parser) loadAddon(field, file string) {
	manifest, documents, ok := p.readManifest(field, file, file)
	if !ok {
		return
	}
	for _, document := range documents {
		if member(document, "apiVersion") == "" || member(document, "kind") == "" {
			p.fail(field, file, "line %d: is not a Kubernetes object, which has an apiVersion and a kind", document.Line)
		}
	}
	manifest.Name = p.manifestName(file)
	p.Addons.Loaded = append(p.Addons.Loaded, manifest)
}

// readManifest returns a file as a Manifest that has no name yet, and its documents. shown is its name in a problem.
func (p *parser) readManifest(field, shown, file string) (_ Manifest, documents []*yaml.Node, ok bool) {
	data, err := readFile(file, MaxSize)
	if err != nil {
		p.fail(field, shown, "%s", reason(err))
		return Manifest{}, nil, false
	}
	documents, problem := parseDocuments(data)
	if problem != nil {
		p.fail(field, shown, "line %d: %s", max(problem.Line, 1), problem.Message)
		return Manifest{}, nil, false
	}
	text, _ := cleanText(data) // parseDocuments found it clean
	return Manifest{Data: text, Sensitive: holdsPrivateKey(string(text)) || slices.ContainsFunc(documents, holdsSecret)}, documents, true
}

// manifestName leaves alone a name that it made before, so that an asset directory renders to itself.
func (p *parser) manifestName(file string) string {
	stem, extension := unsafeInName.ReplaceAllString(filepath.Base(file), "-"), ".yaml"
	if isManifestName(stem) {
		extension = strings.ToLower(filepath.Ext(stem))
		stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	}
	stem = addonPrefix + strings.TrimPrefix(stem, addonPrefix)
	name := stem + extension
	taken := func(m Manifest) bool { return strings.EqualFold(m.Name, name) }
	for n := 2; slices.ContainsFunc(p.Addons.Loaded, taken); n++ {
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
	return name
}

func member(node *yaml.Node, key string) string {
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Value == key {
				return resolve(pair[1]).Value
			}
		}
	}
	return ""
}

// holdsSecret looks at every depth, since a Secret may be an item of a List.
func holdsSecret(node *yaml.Node) bool {
	return member(node, "kind") == "Secret" || slices.ContainsFunc(node.Content, holdsSecret)
}

// readFile reads one byte past the limit at most, so that the caller sees a file that is too large.
func readFile(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}
