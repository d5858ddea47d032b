package alert

import (
	"net/http"
	"strings"
	"time"
)

// membersSentMax bounds the subjects that a webhook's body lists.
const membersSentMax = 100

// notice is one message: that an alert fires, or that it is resolved.
type notice struct {
	Alert
	state string
	// lake tells the alerts of one lake from another's.
	lake string
}

func (n *notice) title() string {
	if n.state == Resolved {
		return "Resolved: " + n.Summary()
	}
	return n.Summary()
}

func (n *notice) text() string {
	if n.state == Resolved {
		return "It lasted " + n.Resolved.Sub(n.Started).Round(time.Second).String() + "."
	}
	return n.Detail()
}

func (n *notice) key() string { return "tarn-" + n.ID }

type object = map[string]any

func webhookBody(n *notice, token string, header http.Header) any {
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	header.Set("Idempotency-Key", n.key()+"-"+n.state)
	members := n.Current()
	var listed []Member
	for _, m := range members[:min(len(members), membersSentMax)] {
		listed = append(listed, Member{Subject: m.Subject, State: m.State, Reason: m.Reason})
	}
	body := object{
		"id": n.ID, "state": n.state, "kind": n.Kind, "severity": n.Kind.Severity(), "lake": n.lake,
		"summary": n.title(), "started_at": n.Started, "table_count": n.Size(), "tables": listed,
	}
	if n.state == Resolved {
		body["resolved_at"] = n.Resolved
	}
	return body
}

// slackBody turns markup off and escapes Slack's control characters, so that no name or reason can mention or link.
func slackBody(n *notice, _ string, _ http.Header) any {
	const sectionMax = 3000
	escaper := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	section := func(text string) object {
		return object{"type": "section", "text": object{"type": "plain_text", "text": text, "emoji": false}}
	}
	title, text := clip(escaper.Replace("tarn: "+n.title()), sectionMax), clip(escaper.Replace(n.text()), sectionMax)
	return object{"text": title, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": []object{section(title), section(text)}}
}

// pagerDutyBody is an event of the Events API v2.
func pagerDutyBody(n *notice, routingKey string, _ http.Header) any {
	const summaryMax = 1024
	body := object{"routing_key": routingKey, "dedup_key": n.key(), "event_action": "resolve"}
	if n.state == Firing {
		body["event_action"], body["client"] = "trigger", "tarn"
		body["payload"] = object{
			"summary": clip(n.title(), summaryMax), "source": n.lake, "severity": n.Kind.Severity(), "timestamp": n.Started,
			"group": n.Scope, "class": n.Kind, "custom_details": object{"table_count": n.Size(), "reasons": n.text()},
		}
	}
	return body
}

// datadogBody is an event of the API v1. It is undated, since Datadog refuses one that is retried for over 18 hours.
func datadogBody(n *notice, apiKey string, header http.Header) any {
	const titleMax, textMax = 500, 4000
	header.Set("DD-API-KEY", apiKey)
	level := n.Kind.Severity()
	if n.state == Resolved {
		level = "success"
	}
	// Datadog notifies whoever an @ names, and reads text between %%% marks as Markdown.
	inert := strings.NewReplacer("@", "@\u200b", "%%%", "%\u200b%%")
	return object{
		"title": clip(inert.Replace("tarn: "+n.title()), titleMax), "text": clip(inert.Replace(n.text()), textMax),
		"alert_type": level, "aggregation_key": n.key(), "tags": []string{"service:tarn", "kind:" + string(n.Kind), "state:" + n.state},
	}
}
