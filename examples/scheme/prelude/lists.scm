;;; Pairs and lists.

(%define-inline (cons first rest) (%new %pair first rest))
(%define-inline (car x) (%check (pair? x) "car: expected a pair, got" x) (%load x %pair 0))
(%define-inline (cdr x) (%check (pair? x) "cdr: expected a pair, got" x) (%load x %pair 1))
(%define-inline (set-car! x value) (%check (pair? x) "set-car!: expected a pair, got" x) (%store! x %pair 0 value))
(%define-inline (set-cdr! x value) (%check (pair? x) "set-cdr!: expected a pair, got" x) (%store! x %pair 1 value))
(%define-inline (list . items) items)

;; For quoted data, where short code matters more than speed.
(define (%cons-once first rest) (cons first rest))

(%define-inline (%optional given default) (if (null? given) default (car given)))

(define-syntax %define-compositions
  (syntax-rules ()
    ((_ (inner with-car with-cdr) ...)
     (begin (%define-inline (with-car x) (car (inner x))) ...
            (%define-inline (with-cdr x) (cdr (inner x))) ...))))

(%define-compositions
  (car caar cdar) (cdr cadr cddr)
  (caar caaar cdaar) (cadr caadr cdadr) (cdar cadar cddar) (cddr caddr cdddr)
  (caaar caaaar cdaaar) (caadr caaadr cdaadr) (cadar caadar cdadar) (caddr caaddr cdaddr)
  (cdaar cadaar cddaar) (cdadr cadadr cddadr) (cddar caddar cdddar) (cdddr cadddr cddddr))

(define (list? x)
  (let loop ((fast x) (slow x))
    (if (and (pair? fast) (pair? (cdr fast)))
        (and (not (eq? (cddr fast) (cdr slow))) (loop (cddr fast) (cdr slow)))
        (null? (if (pair? fast) (cdr fast) fast)))))

;; Whether `rest`, which is `items` or a tail of it, has an item.
(define-syntax %more?
  (syntax-rules ()
    ((_ rest message items) (or (pair? rest) (begin (%check (null? rest) message items) #f)))))

(define (length items)
  (let loop ((rest items) (count 0))
    (if (%more? rest "length: expected a list, got" items) (loop (cdr rest) (%+ count 1)) count)))

(define (reverse items)
  (let loop ((rest items) (result '()))
    (if (%more? rest "reverse: expected a list, got" items) (loop (cdr rest) (cons (car rest) result)) result)))

(define (append/2 items end)
  (if (%more? items "append: expected a list, got" items)
      (let ((head (cons (car items) end)))
        (let loop ((rest (cdr items)) (last head))
          (if (%more? rest "append: expected a list, got" items)
              (let ((next (cons (car rest) end))) (set-cdr! last next) (loop (cdr rest) next))
              head)))
      end))

(define (append . lists)
  (let join ((lists lists))
    (cond ((null? lists) '())
          ((null? (cdr lists)) (car lists))
          (else (append (car lists) (join (cdr lists)))))))

(define (append! items end) (if (null? items) end (begin (set-cdr! (last-pair items) end) items)))
(define (reverse! items) (reverse items))
(define (list-copy items) (append items '()))
(define (last-pair items) (if (pair? (cdr items)) (last-pair (cdr items)) items))
(define (list-tail items count) (if (zero? count) items (list-tail (cdr items) (- count 1))))
(define (list-ref items index) (car (list-tail items index)))
(define (list-set! items index value) (set-car! (list-tail items index) value))
(define (make-list count . fill) (vector->list (make-vector count (%optional fill 0))))

(define (iota count . options)
  (let ((start (%optional options 0)) (step (if (= (length options) 2) (cadr options) 1)))
    (do ((i (- count 1) (- i 1)) (result '() (cons (+ start (* i step)) result))) ((< i 0) result))))

(define-syntax %define-search
  (syntax-rules ()
    ((_ (name . options) same? (key-of found) message)
     (define (name key items . options)
       (let loop ((rest items))
         (and (%more? rest message items)
              (if (same? key (key-of rest)) (found rest) (loop (cdr rest)))))))))

(%define-search (memq) eq? (car values) "memq: expected a list, got")
(%define-search (memv) eqv? (car values) "memv: expected a list, got")
(%define-search (member/2) equal? (car values) "member: expected a list, got")
(%define-search (member . same?) (%optional same? equal?) (car values) "member: expected a list, got")
(%define-search (assq) eq? (caar car) "assq: expected a list, got")
(%define-search (assv) eqv? (caar car) "assv: expected a list, got")
(%define-search (assoc/2) equal? (caar car) "assoc: expected a list, got")
(%define-search (assoc . same?) (%optional same? equal?) (caar car) "assoc: expected a list, got")

(define (map/2 procedure items)
  (if (%more? items "map: expected a list, got" items)
      (let ((first (procedure (car items)))) (cons first (map procedure (cdr items))))
      '()))

(define (for-each/2 procedure items)
  (when (%more? items "for-each: expected a list, got" items)
    (procedure (car items))
    (for-each procedure (cdr items))))

;; A list of the lists' first items, one of their second items, and so on until one ends.
(define (%zip lists)
  (do ((lists lists (map cdr lists)) (rows '() (cons (map car lists) rows)))
      ((memq '() lists) (reverse rows))))

(define (map procedure items . others)
  (map (lambda (row) (apply procedure row)) (%zip (cons items others))))

(define (for-each procedure items . others)
  (for-each (lambda (row) (apply procedure row)) (%zip (cons items others))))

(define (fold-left combine result items)
  (if (null? items) result (fold-left combine (combine result (car items)) (cdr items))))

(define (fold combine result items) (fold-left (lambda (result item) (combine item result)) result items))
(define (fold-right combine result items) (fold combine result (reverse items)))
(define (reduce combine default items) (if (null? items) default (fold combine (car items) (cdr items))))

(define (filter keep? items)
  (reverse (fold-left (lambda (kept item) (if (keep? item) (cons item kept) kept)) '() items)))

(define (any test items) (and (not (null? items)) (or (test (car items)) (any test (cdr items)))))

(define (every test items)
  (let loop ((rest items) (last #t))
    (if (and last (not (null? rest))) (loop (cdr rest) (test (car rest))) last)))
