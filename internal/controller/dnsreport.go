package controller

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
)

// reportAge is how soon it is noticed that somebody has deleted the report.
const reportAge = 10 * time.Second

// lastReport returns an empty report in place of one that is missing or damaged.
func (r *registrar) lastReport(ctx context.Context) (report dnsrecords.Report, _ error) {
	if r.now().Sub(r.reportedAt) >= reportAge {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		stored, err := present(r.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, dnsrecords.ReportName, metav1.GetOptions{}))
		if err != nil {
			return report, err
		}
		r.report, r.reportedAt = stored, r.now()
	}
	return r.stored(), nil
}

func (r *registrar) stored() (report dnsrecords.Report) {
	if r.report != nil {
		report, _ = dnsrecords.Decode[dnsrecords.Report](r.report.Data[dnsrecords.ReportKey])
	}
	return report
}

// tell stores a report that has changed, and leaves an Event for each new trouble.
func (r *registrar) tell(ctx context.Context, next dnsrecords.Report) error {
	data := map[string]string{dnsrecords.ReportKey: dnsrecords.Encode(next)}
	if r.report != nil && r.report.Data[dnsrecords.ReportKey] == data[dnsrecords.ReportKey] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, trouble := range next.Troubles {
		if !slices.Contains(r.stored().Troubles, trouble) {
			slog.Warn(trouble)
			// The report matters more than the Event.
			if err := r.warn(ctx, trouble); err != nil {
				slog.Warn("cannot leave an Event", "error", err)
			}
		}
	}
	configMaps := r.client.CoreV1().ConfigMaps(component.Namespace)
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: dnsrecords.ReportName}, Data: data}
	var err error
	if r.report == nil {
		stored, err = configMaps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored.ObjectMeta = r.report.ObjectMeta
		stored, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		r.reportedAt = time.Time{}
		return err
	}
	r.report, r.reportedAt = stored, r.now()
	return nil
}

func (r *registrar) warn(ctx context.Context, message string) error {
	about := configMapReference(dnsrecords.ReportName)
	return notice{about: about, prefix: dnsrecords.ReportName, key: message, reason: "DNSRecords", message: message}.leave(ctx, r.client, r.now())
}
