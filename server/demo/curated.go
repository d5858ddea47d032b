package demo

// curatedLayer defines the marts over the sportsbook's raw tables.
func curatedLayer() []string {
	return []string{
		"CREATE DATABASE curated",
		`CREATE VIEW curated.settled_bets AS
SELECT id, customer_id, sport, promotion, stake, payout, placed_at FROM raw.bets WHERE payout IS NOT NULL`,
		`CREATE MART curated.daily_handle WITH (freshness = '5m', expect = 'handle >= 0') AS
SELECT DATE(placed_at) AS day, sport, COUNT(*) AS bets, SUM(stake) AS handle, SUM(stake - payout) AS margin
FROM raw.bets GROUP BY 1, 2`,
		`CREATE MART curated.customer_value AS
SELECT c.id AS customer_id, c.handle, c.country, c.tier, COUNT(b.id) AS bets, COUNT(DISTINCT b.sport) AS sports,
  COALESCE(SUM(b.stake), 0) AS staked, COALESCE(SUM(b.stake - b.payout), 0) AS margin, MAX(b.placed_at) AS last_bet_at
FROM raw.customers c LEFT JOIN curated.settled_bets b ON b.customer_id = c.id
GROUP BY c.id, c.handle, c.country, c.tier`,
		`CREATE MART curated.promotion_report AS
SELECT b.promotion, v.tier, COUNT(*) AS bets, COUNT(DISTINCT b.customer_id) AS customers,
  SUM(b.stake) AS staked, SUM(b.stake - b.payout) AS margin
FROM curated.settled_bets b JOIN curated.customer_value v ON v.customer_id = b.customer_id
WHERE b.promotion IS NOT NULL GROUP BY b.promotion, v.tier`,
	}
}
