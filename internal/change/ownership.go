package change

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"keelson.dev/keelson/internal/manifest"
)

// Edit is a field that somebody else has set.
type Edit struct {
	Object  string `json:"object"`
	Field   string `json:"field"`
	Manager string `json:"manager"`
	// Added is true when the configuration does not set the field at all.
	Added bool `json:"added"`
}

func (e Edit) String() string {
	verb := "changed"
	if e.Added {
		verb = "added"
	}
	return e.Object + ": " + e.Field + " was " + verb + " by " + e.Manager
}

// owners is an object's record of who set which field.
type owners struct {
	ours   *fieldpath.Set
	others map[string]*fieldpath.Set
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == manifest.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		raw, _ := entry.FieldsV1.MarshalJSON()
		_ = fields.FromJSON(bytes.NewReader(raw)) // the API server stores only what it can parse
	}
	return fields
}

func ownersOf(object *unstructured.Unstructured) owners {
	o := owners{ours: fieldpath.NewSet(), others: map[string]*fieldpath.Set{}}
	if object == nil {
		return o
	}
	for _, entry := range object.GetManagedFields() {
		if isOurs(entry) {
			o.ours = o.ours.Union(fieldsOf(entry))
		} else if entry.Subresource != "status" {
			o.others[entry.Manager] = o.of(entry.Manager).Union(fieldsOf(entry))
		}
	}
	return o
}

func (o owners) of(manager string) *fieldpath.Set {
	if fields := o.others[manager]; fields != nil {
		return fields
	}
	return fieldpath.NewSet()
}

// findings is what other managers have to do with an apply.
type findings struct {
	// edits have no Object yet.
	edits []Edit
	// contested means that the apply takes a field from another manager, be it an edit or not.
	contested bool
	// added holds the fields that were added by hand, and dropped those of the stored configuration that the
	// new one lacks and that another manager shares. Server-side apply alone would keep both.
	added, dropped *fieldpath.Set
}

// restartMark is what kubectl rollout restart leaves. It is no setting, and removing it would restart the pods again.
const restartMark = ".spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt"

// examine compares the owners of the live object with those after a forced dry run of the stored configuration
// and of the new one. A forced apply takes exactly the fields whose values it changes, and shares the rest.
func examine(seen rehearsal, isWorkload bool) findings {
	live, stored, wanted := ownersOf(seen.live), ownersOf(seen.afterStored), ownersOf(seen.afterWanted)
	f := findings{added: fieldpath.NewSet(), dropped: fieldpath.NewSet()}
	for _, manager := range slices.Sorted(maps.Keys(live.others)) {
		// These have the stored configuration's values, as after kubectl rollout undo.
		agreed := stored.ours.Intersection(stored.of(manager))
		taken := live.of(manager).Difference(wanted.of(manager))
		f.contested = f.contested || !taken.Empty()
		for _, field := range sortedPaths(taken.Difference(agreed).Leaves()) {
			f.edits = append(f.edits, Edit{Field: field.String(), Manager: manager})
		}
		if !isWorkload {
			continue
		}
		kept := wanted.of(manager).Difference(wanted.ours)
		leaves := wanted.of(manager).Leaves()
		var whole []string
		for _, field := range sortedPaths(kept) {
			name := field.String()
			isItem := field[len(field)-1].FieldName == nil
			inside := slices.ContainsFunc(whole, func(outer string) bool { return strings.HasPrefix(name, outer+".") })
			if inside || !isItem && !leaves.Has(field) || !strings.HasPrefix(name, ".spec.") || strings.HasPrefix(restartMark, name) {
				continue
			}
			whole = append(whole, name)
			if agreed.Has(field) {
				f.dropped.Insert(field)
			} else if holds(seen.afterWanted.Object, field) {
				f.added.Insert(field)
				f.edits = append(f.edits, Edit{Field: name, Manager: manager, Added: true})
			}
		}
	}
	return f
}

// sortedPaths puts each field before those inside it.
func sortedPaths(fields *fieldpath.Set) []fieldpath.Path {
	var paths []fieldpath.Path
	fields.Iterate(func(field fieldpath.Path) { paths = append(paths, field.Copy()) })
	slices.SortFunc(paths, fieldpath.Path.Compare)
	return paths
}

// adopt makes Keelson the only owner of some fields and all inside them, so that its next apply removes them.
func adopt(object *unstructured.Unstructured, fields *fieldpath.Set) error {
	entries := object.GetManagedFields()
	if !slices.ContainsFunc(entries, isOurs) {
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manifest.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: object.GetAPIVersion(), FieldsType: "FieldsV1",
		})
	}
	moved := fields
	for _, entry := range entries {
		moved = moved.Union(fieldsOf(entry).Difference(fieldsOf(entry).RecursiveDifference(fields)))
	}
	for i, entry := range entries {
		owned := fieldsOf(entry).Difference(moved)
		if isOurs(entry) {
			owned = owned.Union(moved)
		}
		raw, err := owned.ToJSON()
		if err != nil {
			return err
		}
		entries[i].FieldsV1 = &metav1.FieldsV1{}
		if err := entries[i].FieldsV1.UnmarshalJSON(raw); err != nil {
			return err
		}
	}
	object.SetManagedFields(entries)
	return nil
}
