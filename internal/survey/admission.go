package survey

import (
	"context"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/status"
)

var (
	webhookName = regexp.MustCompile(`webhook "([^"]+)"`)
	bindingName = regexp.MustCompile(`ValidatingAdmissionPolicy '[^']+' with binding '([^']+)'`)
)

// admission creates a control-plane pod as a dry run, to learn whether the DaemonSet controller could.
func (s *Surveyor) admission(ctx context.Context) *status.Problem {
	daemonSet, err := s.client.AppsV1().DaemonSets(component.Namespace).Get(ctx, string(component.APIServer), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	pod := checkpoint.TemplatePod(daemonSet)
	pod.GenerateName = daemonSet.Name + "-"
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	_, err = s.client.CoreV1().Pods(component.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	// Whoever asks may simply lack the right, and an API that is changing hands has no opinion.
	if err == nil || apierrors.ReasonForError(err) == metav1.StatusReasonUnknown && !webhookName.MatchString(err.Error()) ||
		strings.Contains(err.Error(), "cannot create resource") {
		return nil
	}
	problem := &status.Problem{Message: "the control plane's pods cannot be created: " + err.Error()}
	if match := bindingName.FindStringSubmatch(err.Error()); match != nil {
		problem.Remedy = "kubectl delete validatingadmissionpolicybinding " + match[1]
	} else if match := webhookName.FindStringSubmatch(err.Error()); match != nil {
		if owner := s.configurationOf(ctx, match[1]); owner != "" {
			problem.Message += "; the webhook belongs to " + owner
			problem.Remedy = "kubectl delete " + owner
		}
	}
	return problem
}

// configurationOf returns the object that registers a webhook, as kubectl names it.
func (s *Surveyor) configurationOf(ctx context.Context, webhook string) string {
	registration := s.client.AdmissionregistrationV1()
	mutating, _ := registration.MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	for _, configuration := range mutating.Items {
		for _, hook := range configuration.Webhooks {
			if hook.Name == webhook {
				return "mutatingwebhookconfiguration/" + configuration.Name
			}
		}
	}
	validating, _ := registration.ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	for _, configuration := range validating.Items {
		for _, hook := range configuration.Webhooks {
			if hook.Name == webhook {
				return "validatingwebhookconfiguration/" + configuration.Name
			}
		}
	}
	return ""
}
