// Package manifest reads Kubernetes objects from files and puts them into a cluster.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Object is one object, and the file that it came from.
type Object struct {
	*unstructured.Unstructured
	File string
}

func (o Object) String() string {
	return o.GetKind() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}

// ReadDir reads every YAML and JSON file below dir. It returns what it could read, and an error for each file that it could not.
func ReadDir(dir string) ([]Object, []error) {
	var objects []Object
	var failures []error
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))) {
			return nil
		}
		var found []Object
		var data []byte
		if err == nil {
			data, err = os.ReadFile(path)
		}
		if err == nil {
			found, err = Parse(path, data)
		}
		if objects = append(objects, found...); err != nil {
			failures = append(failures, err)
		}
		return nil
	})
	return objects, failures
}

// Parse returns the objects in one file, with lists taken apart.
func Parse(file string, data []byte) ([]Object, error) {
	var objects []Object
	documents := utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			err = parseDocument(document, func(object *unstructured.Unstructured) { objects = append(objects, Object{object, file}) })
		}
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", file, number, err)
		}
	}
}

func parseDocument(document []byte, found func(*unstructured.Unstructured)) error {
	data, err := yaml.YAMLToJSON(document)
	if err != nil || string(data) == "null" {
		return err
	}
	var top unstructured.Unstructured
	// The library's own error would quote the whole document, which may be a Secret.
	if top.UnmarshalJSON(data) != nil {
		return errors.New("it is not a Kubernetes object with an apiVersion and a kind")
	}
	add := func(item runtime.Object) error {
		object, _ := item.(*unstructured.Unstructured)
		if object == nil || object.GetName() == "" {
			return fmt.Errorf("a %s has no metadata.name", item.GetObjectKind().GroupVersionKind().Kind)
		}
		found(object)
		return nil
	}
	if top.IsList() {
		return top.EachListItem(add)
	}
	return add(&top)
}

// Sort puts what others need first: Namespaces, then CRDs, then the rest. Within the rest, workloads follow
// their accounts and data, and webhooks come last, since they can refuse everything until their pods run.
func Sort(objects []Object) {
	stage := func(o Object) int {
		switch o.GetKind() {
		case "Namespace":
			return 0
		case "CustomResourceDefinition":
			return 1
		case "ServiceAccount", "ConfigMap", "Secret", "Service", "PriorityClass", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding":
			return 2
		case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService":
			return 4
		}
		return 3
	}
	slices.SortStableFunc(objects, func(a, b Object) int { return cmp.Compare(stage(a), stage(b)) })
}
