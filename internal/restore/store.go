package restore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// DefaultPrefix is where an API server keeps its objects unless it is told otherwise.
const DefaultPrefix = "/registry"

// everyClusterHas follows the prefix in a key that no cluster lacks.
const everyClusterHas = "/namespaces/kube-system"

var (
	codec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	// The API server stores its own kinds as protobuf, and custom ones as JSON or CBOR.
	protobufMark, jsonMark, cborMark = []byte("k8s\x00"), []byte(`{"`), []byte("\xd9\xd9\xf7")
	errEnough                        = errors.New("enough")
)

// Source is an etcd that can be read.
type Source interface {
	Each(ctx context.Context, prefix string, visit func(key string, value []byte) error) error
}

// Sink is an etcd that can be changed.
type Sink interface {
	Put(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}

// Store is the Kubernetes objects in an etcd. A path is a key without the prefix, such as configmaps/kube-system/x.
type Store struct {
	source Source
	keys   Keys
	prefix string
	// sealers holds, for each resource that has been read, a key that its objects are encrypted with.
	sealers map[string]*key
}

// NewStore finds the prefix by itself, if that is empty.
func NewStore(ctx context.Context, source Source, keys Keys, prefix string) (*Store, error) {
	searches := []string{DefaultPrefix + everyClusterHas, "/"}
	if prefix != "" {
		searches = []string{strings.TrimSuffix("/"+strings.Trim(prefix, "/"), "/") + everyClusterHas}
	}
	s := &Store{source: source, keys: keys, sealers: map[string]*key{}}
	for _, search := range searches {
		err := source.Each(ctx, search, func(key string, _ []byte) error {
			if before, found := strings.CutSuffix(key, everyClusterHas); found {
				s.prefix = before + "/"
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			return s, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("this etcd holds no Kubernetes cluster: it has no key %s", searches[0])
}

func looksStored(plain []byte) bool {
	return bytes.HasPrefix(plain, protobufMark) || bytes.HasPrefix(plain, jsonMark) || bytes.HasPrefix(plain, cborMark)
}

// decode returns nil for an object that is whole but of a kind which this build does not know.
func decode(plain []byte) (runtime.Object, error) {
	switch {
	case bytes.HasPrefix(plain, protobufMark):
		object, _, err := codec.Decode(plain, nil, nil)
		if runtime.IsNotRegisteredError(err) {
			return nil, nil
		}
		return object, err
	case bytes.HasPrefix(plain, cborMark):
		return nil, nil
	case json.Valid(plain):
		object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(plain, nil, nil) // most JSON is of custom kinds
		return object, nil
	}
	return nil, errors.New("it is not a Kubernetes object")
}

func resourceOf(path string) string {
	resource, _, _ := strings.Cut(path, "/")
	return resource
}

// Each visits the objects whose paths begin with under. They must all be of the type T. It leaves out those behind a KMS plug-in.
func Each[T runtime.Object](ctx context.Context, s *Store, under string, visit func(path string, object T) error) error {
	return s.source.Each(ctx, s.prefix+under, func(at string, value []byte) error {
		plain, opener, err := s.keys.open(at, value)
		if errors.Is(err, errKMS) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot decrypt %s: %w", at, err)
		}
		if opener != nil {
			s.sealers[resourceOf(under)] = opener
		}
		object, err := decode(plain)
		typed, isTyped := object.(T)
		if err != nil || !isTyped {
			return fmt.Errorf("%s is damaged: it does not hold a %T", at, typed)
		}
		return visit(strings.TrimPrefix(at, s.prefix), typed)
	})
}

// Paths lists what begins with under, without reading it.
func (s *Store) Paths(ctx context.Context, under string) (paths []string, err error) {
	err = s.source.Each(ctx, s.prefix+under, func(at string, _ []byte) error {
		paths = append(paths, strings.TrimPrefix(at, s.prefix))
		return nil
	})
	return paths, err
}

// Put stores an object of one of Kubernetes' own kinds, encrypted if others of its resource have been read that were.
func (s *Store) Put(ctx context.Context, to Sink, path string, object runtime.Object) error {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return err
	}
	object = object.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	value, err := runtime.Encode(codec, object)
	if sealer := s.sealers[resourceOf(path)]; err == nil && sealer != nil {
		value, err = sealer.seal(s.prefix+path, value)
	}
	if err != nil {
		return err
	}
	return to.Put(ctx, s.prefix+path, value)
}

// Delete removes an object at once, whatever its finalizers.
func (s *Store) Delete(ctx context.Context, from Sink, path string) error {
	return from.Delete(ctx, s.prefix+path)
}
