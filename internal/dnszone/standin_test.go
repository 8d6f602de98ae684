package dnszone

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	awsID     = "AKIDSTANDIN"
	awsSecret = "stand/in+secret"
	awsXMLNS  = "https://route53.amazonaws.com/doc/2013-04-01/"
)

// standIn answers four operations as Route 53's API reference describes them. It shares no code with the SDK.
type standIn struct {
	url string

	sync.Mutex
	zones []*hostedZone
	// pageLimit cuts every page short, as the service may.
	pageLimit int
	// throttled and busy count the requests, and the changes, that are yet to be turned away.
	throttled, busy int
	requests        int
}

type hostedZone struct {
	ID      string `xml:"Id"`
	Name    string
	Private bool `xml:"Config>PrivateZone"`
	sets    []recordSet
}

type recordSet struct {
	Name, Type    string
	SetIdentifier string        `xml:",omitempty"`
	TTL           int           `xml:",omitempty"`
	Records       []recordValue `xml:"ResourceRecords>ResourceRecord"`
	AliasTarget   *aliasTarget
}

type (
	recordValue struct{ Value string }
	aliasTarget struct{ DNSName string }
)

func (s recordSet) key() string { return reversed(s.Name) + " " + s.Type + " " + s.SetIdentifier }

func (s recordSet) values() (values []string) {
	for _, r := range s.Records {
		values = append(values, r.Value)
	}
	slices.Sort(values)
	return values
}

// reversed is the order of every listing: com.example.www.
func reversed(name string) string {
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".") + "."
}

func newStandIn(t *testing.T, zones ...*hostedZone) *standIn {
	s := &standIn{zones: zones, pageLimit: 1}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2013-04-01/hostedzonesbyname", s.listZones)
	inZone := func(pattern string, handle func(http.ResponseWriter, *http.Request, *hostedZone)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if i := slices.IndexFunc(s.zones, func(z *hostedZone) bool { return z.ID == "/hostedzone/"+r.PathValue("id") }); i >= 0 {
				handle(w, r, s.zones[i])
			} else {
				s.refuse(w, http.StatusNotFound, "NoSuchHostedZone", "No hosted zone found with ID: "+r.PathValue("id"))
			}
		})
	}
	inZone("GET /2013-04-01/hostedzone/{id}", func(w http.ResponseWriter, _ *http.Request, zone *hostedZone) {
		reply(w, "GetHostedZoneResponse", struct{ HostedZone *hostedZone }{zone})
	})
	inZone("GET /2013-04-01/hostedzone/{id}/rrset", s.listSets)
	inZone("POST /2013-04-01/hostedzone/{id}/rrset", s.change)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		defer s.Unlock()
		s.requests++
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if code, message := checkSignature(r, body); code != "" {
			s.refuse(w, http.StatusForbidden, code, message)
		} else if s.throttled > 0 {
			s.throttled--
			s.refuse(w, http.StatusBadRequest, "Throttling", "Rate exceeded")
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// with looks at the stand-in, or changes it, between two requests.
func (s *standIn) with(do func()) {
	s.Lock()
	defer s.Unlock()
	do()
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8}/us-east-1/route53/aws4_request), ?SignedHeaders=([^,]+), ?Signature=(\w+)$`)

// checkSignature computes Signature Version 4.
func checkSignature(r *http.Request, body []byte) (code, message string) {
	m := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if m == nil {
		return "MissingAuthenticationToken", "Request is missing Authentication Token"
	} else if m[1] != awsID {
		return "InvalidClientTokenId", "The security token included in the request is invalid."
	}
	lines := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	r.Header.Set("Host", r.Host)
	for name := range strings.SplitSeq(m[3], ";") {
		lines = append(lines, name+":"+strings.Join(r.Header.Values(name), ","))
	}
	canonical := strings.Join(append(lines, "", m[3], fmt.Sprintf("%x", sha256.Sum256(body))), "\n")
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), m[2], sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + awsSecret)
	for _, part := range append(strings.Split(m[2], "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != m[4] {
		return "SignatureDoesNotMatch", "The signature does not match.\n\nThe canonical string should have been\n" + canonical
	}
	return "", ""
}

func reply(w http.ResponseWriter, element string, content any) {
	_ = xml.NewEncoder(w).EncodeElement(content, xml.StartElement{Name: xml.Name{Space: awsXMLNS, Local: element}})
}

func (s *standIn) refuse(w http.ResponseWriter, status int, code, message string) {
	type fault struct{ Type, Code, Message string }
	w.Header().Set("X-Amzn-Requestid", strconv.Itoa(s.requests))
	w.WriteHeader(status)
	reply(w, "ErrorResponse", struct {
		Error     fault
		RequestId int
	}{fault{"Sender", code, message}, s.requests})
}

// page returns the items from the first whose key is not less than start, and the one after them.
func page[T any](s *standIn, r *http.Request, items []T, key func(T) string, start string) (_ []T, next *T) {
	items = slices.SortedFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	items = slices.DeleteFunc(items, func(item T) bool { return key(item) < start })
	most, _ := strconv.Atoi(cmp.Or(r.FormValue("maxitems"), "100"))
	if most = min(most, s.pageLimit); len(items) > most {
		return items[:most], &items[most]
	}
	return items, nil
}

func (s *standIn) listZones(w http.ResponseWriter, r *http.Request) {
	var answer struct {
		Zones                         []*hostedZone `xml:"HostedZones>HostedZone"`
		IsTruncated                   bool
		NextDNSName, NextHostedZoneId string `xml:",omitempty"`
	}
	var next **hostedZone
	start := reversed(r.FormValue("dnsname")) + " /hostedzone/" + r.FormValue("hostedzoneid")
	if answer.Zones, next = page(s, r, s.zones, func(z *hostedZone) string { return reversed(z.Name) + " " + z.ID }, start); next != nil {
		answer.IsTruncated, answer.NextDNSName, answer.NextHostedZoneId = true, (*next).Name, strings.TrimPrefix((*next).ID, "/hostedzone/")
	}
	reply(w, "ListHostedZonesByNameResponse", answer)
}

func (s *standIn) listSets(w http.ResponseWriter, r *http.Request, zone *hostedZone) {
	var answer struct {
		Sets                                                 []recordSet `xml:"ResourceRecordSets>ResourceRecordSet"`
		IsTruncated                                          bool
		NextRecordName, NextRecordType, NextRecordIdentifier string `xml:",omitempty"`
	}
	var next *recordSet
	start := recordSet{Name: r.FormValue("name"), Type: r.FormValue("type"), SetIdentifier: r.FormValue("identifier")}
	if answer.Sets, next = page(s, r, zone.sets, recordSet.key, start.key()); next != nil {
		answer.IsTruncated, answer.NextRecordName, answer.NextRecordType, answer.NextRecordIdentifier = true, next.Name, next.Type, next.SetIdentifier
	}
	reply(w, "ListResourceRecordSetsResponse", answer)
}

// change makes all of a batch or none. It has no UPSERT, which would overwrite whatever is there.
func (s *standIn) change(w http.ResponseWriter, r *http.Request, zone *hostedZone) {
	var batch struct {
		Changes []struct {
			Action string
			Set    recordSet `xml:"ResourceRecordSet"`
		} `xml:"ChangeBatch>Changes>Change"`
	}
	if err := xml.NewDecoder(r.Body).Decode(&batch); err != nil || len(batch.Changes) == 0 {
		s.refuse(w, http.StatusBadRequest, "InvalidInput", "Invalid XML")
		return
	}
	if s.busy > 0 {
		s.busy--
		s.refuse(w, http.StatusBadRequest, "PriorRequestNotComplete", "The request was rejected because Route 53 was still processing a prior request.")
		return
	}
	sets := slices.Clone(zone.sets)
	var faults []string
	for _, c := range batch.Changes {
		i := slices.IndexFunc(sets, func(other recordSet) bool { return other.key() == c.Set.key() })
		conflicts := func(other recordSet) bool {
			return other.Name == c.Set.Name && (other.Type == "CNAME" || c.Set.Type == "CNAME" || other.Type == c.Set.Type)
		}
		switch {
		case c.Action == "DELETE" && i >= 0 && sets[i].TTL == c.Set.TTL && slices.Equal(sets[i].values(), c.Set.values()):
			sets = slices.Delete(sets, i, i+1)
		case c.Action == "CREATE" && !slices.ContainsFunc(sets, conflicts) && len(c.Set.Records) > 0 && strings.HasSuffix("."+c.Set.Name, "."+zone.Name):
			sets = append(sets, c.Set)
		default:
			faults = append(faults, fmt.Sprintf("cannot %s the set %s %s", c.Action, c.Set.Name, c.Set.Type))
		}
	}
	if len(faults) > 0 {
		w.WriteHeader(http.StatusBadRequest)
		reply(w, "InvalidChangeBatch", struct {
			Messages []string `xml:"Messages>Message"`
		}{faults})
		return
	}
	zone.sets = sets
	type changeInfo struct{ Id, Status, SubmittedAt string }
	reply(w, "ChangeResourceRecordSetsResponse", struct{ ChangeInfo changeInfo }{changeInfo{"/change/C1", "PENDING", "2026-01-01T00:00:00Z"}})
}
