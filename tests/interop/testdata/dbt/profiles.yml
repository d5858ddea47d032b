tarn:
  target: test
  outputs:
    test:
      type: mysql
      server: 127.0.0.1
      port: "{{ env_var('MYSQL_TCP_PORT') | int }}"
      username: root
      password: "{{ env_var('MYSQL_PWD') }}"
      schema: marts
