package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// admitter answers nodes' requests, one at a time and the oldest first.
type admitter struct {
	root     layout.Root
	client   kubernetes.Interface
	requests cache.Store
	info     func() (admission.Info, bool)
}

func (a *admitter) pass(ctx context.Context) error {
	open := slices.DeleteFunc(cached[*signingRequest](a.requests), isAnswered)
	slices.SortFunc(open, func(x, y *signingRequest) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
	var errs []error
	for _, object := range open {
		if err := a.answer(ctx, object.Name); err != nil {
			errs = append(errs, fmt.Errorf("request %s: %w", object.Name, err))
		}
	}
	return errors.Join(errs...)
}

func isAnswered(object *signingRequest) bool {
	return len(object.Status.Certificate) > 0 || hasCondition(object, certificatesv1.CertificateDenied) || hasCondition(object, certificatesv1.CertificateFailed)
}

func hasCondition(object *signingRequest, kind certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == kind })
}

// answer pays no heed to an approval, whoever gave it: only the decision has a request signed.
func (a *admitter) answer(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	requests := a.client.CertificatesV1().CertificateSigningRequests()
	// Deciding an answered request again could undo what a later one has done.
	object, err := requests.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && isAnswered(object) {
		return nil
	} else if err != nil {
		return err
	}
	approved := hasCondition(object, certificatesv1.CertificateApproved)
	conclude := func(kind certificatesv1.RequestConditionType, reason, message string) {
		object.Status.Conditions = append(object.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message,
		})
	}
	certificates, err := a.admit(ctx, object)
	if refusal, refused := errors.AsType[*admission.Refusal](err); refused {
		slog.Warn("refusing a node", "user", object.Spec.Username, "reason", refusal.Reason)
		// The API lets no request be both approved and denied.
		if approved {
			conclude(certificatesv1.CertificateFailed, "Refused", refusal.Reason)
			_, err = requests.UpdateStatus(ctx, object, metav1.UpdateOptions{})
		} else {
			conclude(certificatesv1.CertificateDenied, "Refused", refusal.Reason)
			_, err = requests.UpdateApproval(ctx, name, object, metav1.UpdateOptions{})
		}
		return err
	}
	if err == nil && !approved {
		conclude(certificatesv1.CertificateApproved, "Admitted", "the name is pinned to this key")
		object, err = requests.UpdateApproval(ctx, name, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	object.Status.Certificate = certificates
	_, err = requests.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	return err
}

// admit returns a request's certificates once its record is stored. Of two leaders who give away one name,
// the API lets one store it, and the other decides again.
func (a *admitter) admit(ctx context.Context, object *signingRequest) ([]byte, error) {
	request, err := admission.ParseRequest(object)
	if err != nil {
		return nil, &admission.Refusal{Reason: err.Error()}
	}
	known, live, err := a.look(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	from := admission.Origin{User: object.Spec.Username, Groups: object.Spec.Groups, Age: time.Since(object.CreationTimestamp.Time)}
	record, refusal := admission.Decide(from, request, known)
	if refusal != nil {
		if made, err := a.makeRoom(ctx, from, request, known); err != nil {
			return nil, err
		} else if made {
			return a.admit(ctx, object)
		}
		return nil, refusal
	}
	if request.CloudAddress, err = a.cloudAddress(ctx, request, known); err != nil {
		return nil, err
	}
	answer, err := credentials.Sign(a.root, request, time.Now())
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(known.Records, func(other admission.Record) bool { return reflect.DeepEqual(other, record) }) {
		if err := a.store(ctx, record, live); err != nil {
			return nil, err
		}
	}
	slog.Info("admitting a node", "name", request.Name, "address", request.Address, "user", from.User)
	return pki.EncodeCerts(answer.Client, answer.Serving), nil
}

// look asks the API itself. It also returns the ConfigMap of the name's record, or nil.
func (a *admitter) look(ctx context.Context, name string) (known admission.Known, live *corev1.ConfigMap, _ error) {
	var published bool
	if known.Info, published = a.info(); !published {
		return known, nil, errors.New("the cluster's configuration is not known")
	}
	core := a.client.CoreV1()
	records, err := core.ConfigMaps(admission.RecordNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return known, nil, err
	}
	for _, configMap := range records.Items {
		if configMap.Name == name {
			live, known.Reserved = &configMap, !admission.IsRecord(&configMap)
		}
		if admission.IsRecord(&configMap) {
			record, _ := admission.DecodeRecord(&configMap) // a damaged one keeps its name taken
			known.Records = append(known.Records, record)
		}
	}
	// With no roster nobody is admitted, since a master's name might look free.
	servers, err := core.ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{})
	if err == nil {
		known.Servers, err = roster.Decode(servers)
	}
	if err != nil {
		return known, nil, err
	}
	node, err := core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		known.NodeExists, known.Roles = true, roster.RolesOf(node)
	} else if !apierrors.IsNotFound(err) {
		return known, nil, err
	}
	return known, live, nil
}

// store fails if the record is no longer as live shows it.
func (a *admitter) store(ctx context.Context, record admission.Record, live *corev1.ConfigMap) error {
	configMap, err := record.Encode()
	if err != nil {
		return err
	}
	records := a.client.CoreV1().ConfigMaps(admission.RecordNamespace)
	if live != nil {
		live.Data = configMap.Data
		_, err = records.Update(ctx, live, metav1.UpdateOptions{})
	} else if _, err = records.Create(ctx, configMap, metav1.CreateOptions{}); apierrors.IsNotFound(err) {
		return &admission.Refusal{Reason: "the namespace " + admission.RecordNamespace + " is missing\n  restore it with: bootstrap config get | bootstrap apply --config -"}
	}
	return err
}
