package dnszone

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	r53 "github.com/aws/aws-sdk-go-v2/service/route53"

	"keelson.dev/keelson/internal/dnsrecords"
)

// zoneOf returns the ID of the hosted zone that holds a name. It guesses at none.
func (p *route53) zoneOf(ctx context.Context, name string) (string, error) {
	if id := p.zones[name]; id != "" {
		return id, nil
	}
	if id := p.settings.HostedZoneID; id != "" {
		zone, err := p.client.GetHostedZone(ctx, &r53.GetHostedZoneInput{Id: &id})
		if err != nil {
			return "", p.explain("show the hosted zone "+id, err)
		}
		var apex string
		if zone.HostedZone != nil {
			apex = dnsrecords.Canonical(aws.ToString(zone.HostedZone.Name))
		}
		if dnsrecords.Within(name, apex) {
			p.zones[name] = id
			return id, nil
		}
		// Only an earlier endpoint may lie in another zone.
		if name == p.settings.Name {
			return "", fmt.Errorf("the hosted zone %s is %s, which does not contain %s; see api.dns.hostedZoneID", id, apex, name)
		}
	}
	candidates := ancestors(name)
	if dnsrecords.Within(name, p.settings.Zone) {
		candidates = []string{p.settings.Zone}
	}
	for _, candidate := range candidates {
		switch ids, err := p.zonesNamed(ctx, candidate); {
		case err != nil:
			return "", err
		case len(ids) > 1:
			return "", fmt.Errorf("the hosted zones %s are all named %s; choose one with api.dns.hostedZoneID or api.dns.visibility", strings.Join(ids, ", "), candidate)
		case len(ids) == 1:
			p.zones[name] = ids[0]
			return ids[0], nil
		}
	}
	return "", fmt.Errorf("the account has no %s named %s", strings.TrimSpace(p.settings.Visibility+" hosted zone"), strings.Join(candidates, " or "))
}

func (p *route53) zonesNamed(ctx context.Context, name string) (ids []string, _ error) {
	input := &r53.ListHostedZonesByNameInput{DNSName: new(name + "."), MaxItems: new(int32(pageSize))}
	for {
		page, err := p.client.ListHostedZonesByName(ctx, input)
		if err != nil {
			return nil, p.explain("list the hosted zones", err)
		}
		for _, zone := range page.HostedZones {
			private := zone.Config != nil && zone.Config.PrivateZone
			if isNamed(zone.Name, name) && (p.settings.Visibility == "" || private == (p.settings.Visibility == "private")) {
				ids = append(ids, path.Base(aws.ToString(zone.Id)))
			}
		}
		if !page.IsTruncated || !isNamed(page.NextDNSName, name) {
			return ids, nil
		}
		input.HostedZoneId = page.NextHostedZoneId
	}
}
