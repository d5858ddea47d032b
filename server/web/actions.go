package web

import (
	"slices"
	"strings"

	"github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
)

const systemDatabase = "tarn"

// action is a button on a table's page. Its statement runs like any of the console's, so offering it grants nothing.
type action struct {
	Label string `json:"label"`
	SQL   string `json:"sql"`
	// Warning, if set, is shown for the user to agree to first.
	Warning string `json:"warning,omitempty"`
}

// actionsOn returns what a visitor may do to a table.
func (s *site) actionsOn(def catalog.Table, v visitor) []action {
	actions, name := []action{}, lexer.QuoteName(def.Database)+"."+lexer.QuoteName(def.Name)
	may := func(privileges access.Privilege) bool { return v.rights.Has(privileges, def.Database, def.Name) }
	offerCall := func(label, procedure, warning string) {
		if v.rights.On(access.Object{Database: systemDatabase, Name: procedure, Procedure: true})&access.Execute != 0 {
			actions = append(actions, action{label, "CALL " + procedure + "(" + sqlparser.String(sqlparser.NewStrVal([]byte(name))) + ")", warning})
		}
	}
	if def.Mart != nil {
		if may(access.Alter) || def.Mart.Owner == v.account.Name.Plain() && may(access.Create) {
			actions = append(actions, pauseOrResume("ALTER MART "+name, def.Mart.Paused))
			offerCall("Refresh", "refresh", "")
		}
		return actions
	}
	feeder, paused, fed := s.Catalog.Feeder(def)
	if !fed {
		return actions
	}
	switch alter := "ALTER PIPELINE " + lexer.QuoteName(feeder.Name); {
	case !v.rights.Has(access.Super, "", ""):
	case feeder.Paused:
		actions = append(actions, action{"Resume pipeline", alter + " RESUME", "The whole pipeline is paused. This resumes its other tables too."})
	default:
		toggle := pauseOrResume(alter+" TABLE "+lexer.QuoteName(def.Name), paused)
		if s.hasNamesake(def) {
			toggle.Warning = "The pipeline feeds tables of this name in other databases. This applies to them all."
		}
		actions = append(actions, toggle)
	}
	offerCall("Verify", "verify", "")
	if may(access.Insert | access.Update | access.Delete) {
		offerCall("Backfill", "backfill", "This reads the whole source table, then inserts, updates and deletes rows here until the two match.")
	}
	return actions
}

func pauseOrResume(alter string, paused bool) action {
	if paused {
		return action{Label: "Resume", SQL: alter + " RESUME"}
	}
	return action{Label: "Pause", SQL: alter + " PAUSE"}
}

// hasNamesake reports whether the table's pipeline feeds a table of the same name in another database.
func (s *site) hasNamesake(def catalog.Table) bool {
	return slices.ContainsFunc(s.Catalog.AllTables(), func(other catalog.Table) bool {
		return other.ID != def.ID && strings.EqualFold(other.Name, def.Name) && strings.EqualFold(other.Pipeline, def.Pipeline)
	})
}
