package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

var (
	certificateExpiry = prometheus.NewDesc("faas_caravan_certificate_expiry_timestamp_seconds",
		"When the certificate of a declared host expires, as a Unix time.", []string{"domain"}, nil)
	certificateFailing = prometheus.NewDesc("faas_caravan_certificate_failing",
		"1 if a declared host has no certificate, or the last try to renew it failed.", []string{"domain"}, nil)
)

// Certificates collects those that it returns, by host.
type Certificates func() map[string]*report.Certificate

// Describe implements prometheus.Collector.
func (Certificates) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- certificateExpiry
	descriptions <- certificateFailing
}

// Collect implements prometheus.Collector.
func (list Certificates) Collect(metrics chan<- prometheus.Metric) {
	for host, certificate := range list() {
		var failing float64
		if certificate.Error != "" || certificate.Expires.IsZero() {
			failing = 1
		}
		metrics <- prometheus.MustNewConstMetric(certificateFailing, prometheus.GaugeValue, failing, host)
		if !certificate.Expires.IsZero() {
			metrics <- prometheus.MustNewConstMetric(certificateExpiry, prometheus.GaugeValue, float64(certificate.Expires.Unix()), host)
		}
	}
}
