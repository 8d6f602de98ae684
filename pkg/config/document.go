package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
)

// documentType returns the Kubernetes type of which a Document field is a part.
func documentType(field string) reflect.Type {
	switch {
	case field == "kubelet":
		return reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]()
	case strings.HasSuffix(field, ".resources"):
		return reflect.TypeFor[corev1.ResourceRequirements]()
	case strings.HasPrefix(field, "components."+ComponentCoreDNS+"."), strings.HasPrefix(field, "components."+ComponentAutoscaler+"."):
		return reflect.TypeFor[appsv1.Deployment]()
	default:
		return reflect.TypeFor[appsv1.DaemonSet]()
	}
}

// sparse checks a node against a Kubernetes type, and returns what the user wrote as plain JSON values.
func (p *parser) sparse(node *yaml.Node, field string, t reflect.Type) any {
	node = resolve(node)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if isNull(node) {
		return nil
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		value, _ := scalar(p, node, field, func(text string) (any, error) { return selfDecoding(t, text, node.ShortTag() == "!!int") })
		return value
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return p.sparseMapping(node, field, t)
	case reflect.Slice:
		list := []any{}
		for i, inner := range p.items(node, field) {
			p.origin.lines[item(field, i)] = inner.Line
			if isNull(resolve(inner)) {
				p.reject(inner, item(field, i), "is an empty item")
			}
			list = append(list, p.sparse(inner, item(field, i), t.Elem()))
		}
		return list
	default:
		value, _ := scalar(p, node, field, func(text string) (any, error) { return plainValue(t, text) })
		return value
	}
}

func (p *parser) sparseMapping(node *yaml.Node, field string, t reflect.Type) map[string]any {
	var fields map[string]reflect.StructField
	if t.Kind() == reflect.Struct {
		fields = jsonFields(t)
	}
	patch := strings.Contains(field, ".patches[")
	mapping := map[string]any{}
	for _, e := range p.entries(node, field) {
		var inner reflect.Type
		if patch && strings.HasPrefix(e.key, "$") {
			inner = directiveType(fields, e.key)
		}
		if inner == nil && t.Kind() == reflect.Map {
			inner = t.Elem()
		} else if inner == nil {
			known, ok := p.lookUp(fields, e, field)
			if !ok {
				continue
			}
			inner = known.Type
		}
		// In a patch, null deletes. Elsewhere it is the same as leaving the key out.
		if value := p.sparse(e.value, child(field, e.key), inner); value != nil || patch {
			mapping[e.key] = value
		}
	}
	return mapping
}

// directiveType returns the type of a strategic merge patch's directive, or nil if key is none.
func directiveType(fields map[string]reflect.StructField, key string) reflect.Type {
	switch directive, list, _ := strings.Cut(key, "/"); directive {
	case "$patch":
		return reflect.TypeFor[string]()
	case "$retainKeys":
		return reflect.TypeFor[[]string]()
	case "$setElementOrder", "$deleteFromPrimitiveList":
		return fields[list].Type
	}
	return nil
}

// selfDecoding reads a type that has its own JSON form: a quantity, a duration, a port that may be a name.
func selfDecoding(t reflect.Type, text string, integer bool) (any, error) {
	if t == reflect.TypeFor[resource.Quantity]() {
		if _, err := parseQuantity(text); err != nil {
			return nil, err
		}
		return text, nil
	}
	candidates := []any{text}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && integer {
		candidates = []any{number, text}
	}
	var err error
	for _, value := range candidates {
		data, _ := json.Marshal(value) // a string or a number
		if err = json.Unmarshal(data, reflect.New(t).Interface()); err == nil {
			return value, nil
		}
	}
	return nil, fmt.Errorf("is not a valid %s: %w", t.Name(), err)
}

func parseQuantity(text string) (resource.Quantity, error) {
	// Comparing a quantity takes time in proportion to its exponent's value.
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) <= 32 && len(exponent) <= 3 {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return quantity, nil
		}
	}
	return resource.Quantity{}, errors.New("is not a quantity such as 250m, 2 or 512Mi")
}

func plainValue(t reflect.Type, text string) (any, error) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return parseBool(text)
	case zero.CanInt() || zero.CanUint():
		// A leading zero means octal, as it does in any Kubernetes manifest: defaultMode: 0400.
		value, err := strconv.ParseInt(text, 0, 64)
		if err != nil {
			return nil, errors.New("must be a whole number")
		}
		if zero.CanInt() && zero.OverflowInt(value) || zero.CanUint() && (value < 0 || zero.OverflowUint(uint64(value))) {
			return nil, errors.New("is out of range")
		}
		return value, nil
	case zero.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(value, 0) || math.IsNaN(value) {
			return nil, errors.New("must be a number")
		}
		return value, nil
	}
	return text, nil
}
